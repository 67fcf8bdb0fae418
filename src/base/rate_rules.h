#pragma once

#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/config.h"

// Which rules of the tariff apply to some usage, and what they make of it. Quotes and bills share
// this.
namespace capacity {

// All that a rule can ask about. An empty name matches only the rules that do not ask.
struct Subject {
  std::string_view pool;
  std::string_view gpu;  // This and the rest are in lower case.
  std::string_view account;
  std::string_view customer_class;
  std::string_view qos;
  std::string_view cluster;
};

bool covers(const RateRule& rule, const Subject& subject);
bool in_force(const RateRule& rule, std::chrono::sys_days day);
// Higher for the more specific: account, class, QOS, pool, cluster and GPU type, each of which
// outweighs all that follow it.
int rank_of(const RateRule& rule);
// `pool = "condo", account = "lab", until = 2027-01-31`, or "" for a rule that covers everything.
std::string describe_scope(const RateRule& rule);

// The most specific first, and otherwise in the order given.
using Rules = std::vector<const RateRule*>;
void sort_by_rank(Rules& rules);
Rules rules_for(std::span<const RateRule> all, const Subject& subject, std::chrono::sys_days day);

// What a job holds, as far as that decides which prices fit it.
enum class Holds { kGpus, kNoGpu, kPoolWithNoGpus };

// The rules that price a job. One that has a price for whole jobs stands alone.
struct Prices {
  enum class Per { kNothing, kResource, kMachine, kNode, kBilling };
  Per per = Per::kNothing;
  const RateRule* main = nullptr;  // The most specific that fits. It has the GPUs' price, if any.
  const RateRule* cpu = nullptr;
  const RateRule* memory = nullptr;
  Combine combine = Combine::kSum;
};
Prices prices_in(const Rules& rules, Holds holds);

// Multiplied by every factor among the rules, to the nearest micro-unit.
Money with_factors(Money rate, const Rules& rules);

// The hourly rate on a cloud machine, for a GPU or else for the machine.
struct MachineRate {
  Money rate;
  Rules used;  // Those that replace or add to the machine's own rate, without the factors.
};
// Only prices that name the pool count, since the site pays for these machines. `own` is the
// source's or the pool's rate. `shape` is null for a pool that has left the config.
MachineRate rate_on_machine(const Rules& rules, const Pool* shape, Money own);

}  // namespace capacity
