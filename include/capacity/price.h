#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "capacity/config.h"

// The one price of time on a pool's machines. Quotes, --max-cost, budgets and bills all come from
// here, so they cannot disagree.
namespace capacity {

// A GPU, a machine or a service unit has this many parts, which every usual share divides.
constexpr std::int64_t kWhole = 14'414'400;

// What Slurm gives a job, over all its nodes.
struct Allocation {
  int machines = 1;
  std::int64_t gpus = 0;
  std::int64_t cpus = 0;
  std::int64_t memory_mb = 0;

  bool operator==(const Allocation&) const = default;
};

// How much of a pool a job pays for.
struct Share {
  enum class Basis { kMachines, kGpus, kCpus, kMemory };
  std::int64_t parts = 0;  // of GPUs or, in a pool that has none, of machines
  Basis basis = Basis::kMachines;
};

// Whole machines, which a job pays for when it keeps everyone else off them.
Share whole_machines(const Pool& pool, int machines);
// In a semi-static set, the largest of the job's shares of a machine's GPUs, CPUs and memory. In
// the other modes, all its machines.
Share share_of(const Pool& pool, Mode mode, const Allocation& allocation);

// Whose job is priced. A name is not known if it is empty, as is a default account at submission,
// or if it is a list.
struct Payer {
  std::string_view account;
  std::string_view qos;
  std::string_view cluster;
};

// The name of a payer that is known to have none. No rule can ask for it.
constexpr std::string_view kNoName = " ";
// For a job that Slurm has given its defaults, so that an empty account or QOS is none.
Payer settled(Payer payer);

// The highest rate that a source can have at some moment of that stretch, for anyone whom the payer
// may turn out to be. It needs no time zone: within a day of a change of rate, it gives the higher.
Money highest_rate(const BillingConfig& billing, const Pool& pool, const Source& source, Time from,
                   Seconds length, const Payer& payer);

// Which of the names that are not known make a difference to that rate.
struct Doubts {
  bool account = false;
  bool qos = false;
};
Doubts doubts_of(const BillingConfig& billing, const Pool& pool, const Source& source, Time from,
                 Seconds length, const Payer& payer);

// The account and QOS that a quote counted, in lower case. Each is empty if the quote holds for
// any.
struct QuotedFor {
  std::string account;
  std::string qos;

  bool operator==(const QuotedFor&) const = default;
};
// Those of the payer's names that are known, and that the tariff asks about on a pool's machines.
QuotedFor quoted_for(const BillingConfig& billing, const Payer& payer);
// Whether that tariff can charge one account or QOS more than another there.
bool depends_on_payer(const BillingConfig& billing);
// Whether any rule of the tariff is for one account, QOS or the like.
bool asks_for(const BillingConfig& billing, std::string RateRule::*name);
// Whether any rule needs the accounts file.
bool needs_classes(const BillingConfig& billing);

// What a share costs for that long, rounded up to a micro-unit.
Money charge_for(Money rate, Share share, Seconds time);
// The longest that all the slices of a resumable job can be charged for, if `work` is left and none
// is lost. Slurm's limits are whole minutes, and machines may be kept after the last.
Seconds longest_charged_in_slices(const Pool& pool, const Source& source, Mode mode, Seconds work,
                                  Seconds keep);

// The longest that one run can be charged for: its limit, and any time that its machines are kept.
Seconds longest_charged(const Pool& pool, const Source& source, Mode mode, Seconds limit,
                        Seconds keep);

}  // namespace capacity
