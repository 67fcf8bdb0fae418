#include "capacity/price.h"

#include <algorithm>
#include <map>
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

using Names = std::set<std::string_view>;

bool is_known(std::string_view name) { return !name.empty() && !contains(name, ','); }

bool counts_in_pools(const RateRule& rule) { return rule.factor || !rule.pool.empty(); }

bool asks_in_pools(const BillingConfig& billing, std::string RateRule::*key) {
  return std::ranges::any_of(billing.rates, [&](const RateRule& rule) {
    return counts_in_pools(rule) && !(rule.*key).empty();
  });
}

// The rates that one source can have for a payer who is only partly known. A name that is not known
// can be any that a rule asks for, or one that none does.
class PossibleRates {
 public:
  PossibleRates(const BillingConfig& billing, const Pool& pool, const Source& source, Time from,
                Seconds length, const Payer& payer)
      : billing_(billing),
        pool_(pool),
        own_(rate_of(pool, source)),
        account_(is_known(payer.account) ? lower(payer.account) : ""),
        qos_(is_known(payer.qos) ? lower(payer.qos) : ""),
        cluster_(is_known(payer.cluster) ? lower(payer.cluster) : "") {
    const auto first = std::chrono::floor<days>(from - kFurthestWest);
    const auto last = std::chrono::floor<days>(from + length + kFurthestEast);
    days_.insert(first);
    for (const auto& rule : billing.rates) {
      if (!may_cover(rule)) continue;
      by_account_[rule.account].push_back(&rule);
      classes_.insert(rule.customer_class);
      if (qos_.empty()) qoss_.insert(rule.qos);
      if (cluster_.empty()) clusters_.insert(rule.cluster);
      // The rate changes only where a dated one begins or has just ended.
      if (rule.from) days_.insert(std::clamp(*rule.from, first, last));
      if (rule.until) days_.insert(std::clamp(*rule.until + days{1}, first, last));
    }
  }
  PossibleRates(const PossibleRates&) = delete;
  PossibleRates& operator=(const PossibleRates&) = delete;

  // A row for each kind of account that the payer may have, with its highest rate in each QOS.
  std::vector<std::vector<Money>> table() const {
    if (!account_.empty()) return {row(account_, classes_of(account_))};
    std::vector<std::vector<Money>> rows;
    for (const auto& [account, rules] : by_account_) {
      if (!account.empty()) rows.push_back(row(account, classes_of(account)));
    }
    // Until the classes have been read, no account's name could rule one out.
    if (!billing_.classes) rows.push_back(row("", classes_));
    for (const auto name : billing_.classes ? classes_ : Names{}) rows.push_back(row("", {name}));
    return rows;
  }

 private:
  bool may_cover(const RateRule& rule) const {
    const auto may_be = [](const std::string& known, const std::string& wanted) {
      return known.empty() || wanted.empty() || known == wanted;
    };
    return counts_in_pools(rule) && may_be(pool_.name, rule.pool) &&
           may_be(account_, rule.account) && may_be(qos_, rule.qos) &&
           may_be(cluster_, rule.cluster);
  }

  Names classes_of(std::string_view account) const {
    if (!billing_.classes) return classes_;
    const auto entry = billing_.classes->find(account);
    return {entry == billing_.classes->end() ? std::string_view() : entry->second};
  }

  // A site may have a rule for each of its accounts, so no account looks at the others' rules.
  Rules rules_of(std::string_view account) const {
    Rules rules;
    for (const auto name : Names{account, ""}) {
      if (const auto found = by_account_.find(name); found != by_account_.end())
        rules.insert(rules.end(), found->second.begin(), found->second.end());
    }
    sort_by_rank(rules);
    return rules;
  }

  Money highest_for(const Rules& possible, const Subject& subject) const {
    Money highest;
    for (const auto day : days_) {
      auto rules = possible;
      std::erase_if(rules, [&](const RateRule* rule) {
        return !in_force(*rule, day) || !covers(*rule, subject);
      });
      highest = std::max(highest, rate_on_machine(rules, &pool_, own_).rate);
    }
    return highest;
  }

  std::vector<Money> row(std::string_view account, const Names& classes) const {
    const auto rules = rules_of(account);
    std::vector<Money> rates;
    for (const auto qos : qoss_) {
      Money& highest = rates.emplace_back();
      for (const auto name : classes) {
        for (const auto cluster : clusters_) {
          const Subject subject{pool_.name, pool_.gpu, account, name, qos, cluster};
          highest = std::max(highest, highest_for(rules, subject));
        }
      }
    }
    return rates;
  }

  const BillingConfig& billing_;
  const Pool& pool_;
  Money own_;
  std::string account_;  // These three are empty if they are not known.
  std::string qos_;
  std::string cluster_;
  Names classes_{""};
  Names qoss_{qos_};
  Names clusters_{cluster_};
  std::set<sys_days> days_;
  std::map<std::string_view, Rules> by_account_;
};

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
    const auto parts = static_cast<std::int64_t>(
        std::min<Wide>(Wide{whole_machines(pool, 1).parts} * held / of_one_machine, whole.parts));
    if (parts > largest.parts) largest = {parts, basis};
  };
  weigh(allocation.gpus, pool.gpus, Share::Basis::kGpus);
  weigh(allocation.cpus, pool.cpus, Share::Basis::kCpus);
  weigh(allocation.memory_mb, usable_memory_mb(pool), Share::Basis::kMemory);
  return largest;
}

Payer settled(Payer payer) {
  for (auto* name : {&payer.account, &payer.qos}) {
    if (name->empty()) *name = kNoName;
  }
  return payer;
}

Money highest_rate(const BillingConfig& billing, const Pool& pool, const Source& source, Time from,
                   Seconds length, const Payer& payer) {
  if (billing.rates.empty()) return rate_of(pool, source);
  Money highest;
  for (const auto& row : PossibleRates(billing, pool, source, from, length, payer).table())
    highest = std::max(highest, std::ranges::max(row));
  return highest;
}

Doubts doubts_of(const BillingConfig& billing, const Pool& pool, const Source& source, Time from,
                 Seconds length, const Payer& payer) {
  if (!depends_on_payer(billing)) return {};
  const auto varies = [](const auto& all) {
    return std::ranges::adjacent_find(all, std::not_equal_to()) != all.end();
  };
  const auto table = PossibleRates(billing, pool, source, from, length, payer).table();
  return {.account = varies(table), .qos = std::ranges::any_of(table, varies)};
}

QuotedFor quoted_for(const BillingConfig& billing, const Payer& payer) {
  QuotedFor names;
  if (is_known(payer.account) && (asks_in_pools(billing, &RateRule::account) ||
                                  asks_in_pools(billing, &RateRule::customer_class)))
    names.account = lower(payer.account);
  if (is_known(payer.qos) && asks_in_pools(billing, &RateRule::qos)) names.qos = lower(payer.qos);
  return names;
}

bool depends_on_payer(const BillingConfig& billing) {
  return quoted_for(billing, settled({})) != QuotedFor{};
}

bool asks_for(const BillingConfig& billing, std::string RateRule::*name) {
  const auto has_name = [&](const RateRule& rule) { return !(rule.*name).empty(); };
  return std::ranges::any_of(billing.rates, has_name) ||
         std::ranges::any_of(billing.service_units, has_name, &ServiceUnit::terms);
}

bool needs_classes(const BillingConfig& billing) {
  return asks_for(billing, &RateRule::customer_class);
}

Money charge_for(Money rate, Share share, Seconds time) {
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
