#include "capacity/price.h"

#include <algorithm>
#include <set>

#include "base/rate_rules.h"
#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity {
namespace {

using std::chrono::days;
using std::chrono::sys_days;

// How far the clocks of any time zone are from UTC.
constexpr Seconds kFurthestWest = 12h;
constexpr Seconds kFurthestEast = 14h;

// A name that is not known can be any that a rule asks for, or one that none does.
std::set<std::string> candidates(const BillingConfig& billing, std::string RateRule::*key,
                                 std::string_view known) {
  std::set<std::string> names{lower(known)};
  if (!known.empty()) return names;
  for (const auto& rule : billing.rates) names.insert(rule.*key);
  return names;
}

// The accounts that a payer can turn out to have, each with the classes that it can be of.
std::set<std::pair<std::string, std::string>> customers(const BillingConfig& billing,
                                                        std::string_view account) {
  std::set<std::pair<std::string, std::string>> found;
  const auto any_class = candidates(billing, &RateRule::customer_class, "");
  for (const auto& name : candidates(billing, &RateRule::account, account)) {
    if (name.empty() || !billing.classes) {
      for (const auto& customer_class : any_class) found.emplace(name, customer_class);
    } else {
      const auto entry = billing.classes->find(name);
      found.emplace(name, entry == billing.classes->end() ? "" : entry->second);
    }
  }
  return found;
}

}  // namespace

Share whole_machines(const Pool& pool, int machines) {
  return {kWhole * machines * std::max(pool.gpus, 1), Share::Basis::kMachines};
}

Share share_of(const Pool& pool, Mode mode, const Allocation& allocation) {
  const auto whole = whole_machines(pool, allocation.machines);
  if (mode != Mode::kSemiStatic) return whole;
  Share largest;
  const auto weigh = [&](std::int64_t held, std::int64_t of_one_machine, Share::Basis basis) {
    if (of_one_machine <= 0) return;
    __extension__ using Wide = __int128;
    const auto parts = static_cast<std::int64_t>(
        std::min<Wide>(Wide{whole_machines(pool, 1).parts} * held / of_one_machine, whole.parts));
    if (parts > largest.parts) largest = {parts, basis};
  };
  weigh(allocation.gpus, pool.gpus, Share::Basis::kGpus);
  weigh(allocation.cpus, pool.cpus, Share::Basis::kCpus);
  weigh(allocation.memory_mb, usable_memory_mb(pool), Share::Basis::kMemory);
  return largest;
}

Money highest_rate(const BillingConfig& billing, const Pool& pool, const Source& source, Time from,
                   Seconds length, const Payer& payer) {
  const auto own = rate_of(pool, source);
  if (billing.rates.empty()) return own;
  // The rate changes only where a dated one begins or has just ended.
  const auto first = std::chrono::floor<days>(from - kFurthestWest);
  const auto last = std::chrono::floor<days>(from + length + kFurthestEast);
  std::set<sys_days> changes{first};
  for (const auto& rule : billing.rates) {
    if (rule.from) changes.insert(std::clamp(*rule.from, first, last));
    if (rule.until) changes.insert(std::clamp(*rule.until + days{1}, first, last));
  }

  const auto qoss = candidates(billing, &RateRule::qos, payer.qos);
  const auto clusters = candidates(billing, &RateRule::cluster, payer.cluster);
  Money highest;
  for (const auto& [account, customer_class] : customers(billing, payer.account)) {
    for (const auto& qos : qoss) {
      for (const auto& cluster : clusters) {
        const Subject subject{pool.name, pool.gpu, account, customer_class, qos, cluster};
        for (const auto day : changes) {
          const auto rules = rules_for(billing.rates, subject, day);
          highest = std::max(highest, rate_on_machine(rules, &pool, own).rate);
        }
      }
    }
  }
  return highest;
}

Money charge_for(Money rate, Share share, Seconds time) {
  __extension__ using Wide = __int128;
  constexpr Wide kPartSecondsInAnHour = Wide{kWhole} * 3600;
  // An absurd request saturates far above any real limit instead of wrapping.
  constexpr Wide kMostMicros = 100'000'000'000'000'000;
  const Wide part_seconds = Wide{share.parts} * std::max(time, 0s).count();
  if (rate.micros > 0 && part_seconds > kMostMicros * kPartSecondsInAnHour / rate.micros) {
    return {static_cast<std::int64_t>(kMostMicros)};
  }
  return {static_cast<std::int64_t>((part_seconds * rate.micros + kPartSecondsInAnHour - 1) /
                                    kPartSecondsInAnHour)};
}

Seconds longest_charged_in_slices(const Pool& pool, const Source& source, Mode mode, Seconds work,
                                  Seconds keep) {
  return work + 1min + (mode == Mode::kExclusive ? time_kept(pool, source, keep) : 0s);
}

Seconds longest_charged(const Pool& pool, const Source& source, Mode mode, Seconds limit,
                        Seconds keep) {
  if (mode != Mode::kExclusive) return limit;
  // Only a job that fails early is kept unasked, so that time does not add to the whole limit.
  const auto failed = std::min(limit, pool.early_failure) + time_kept(pool, source, keep);
  return std::max(limit + keep, failed);
}

}  // namespace capacity
