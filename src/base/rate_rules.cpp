#include "base/rate_rules.h"

#include <algorithm>
#include <array>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity {
namespace {

struct Selector {
  std::string_view key;
  std::string RateRule::*wanted;
  std::string_view Subject::*found;
};

// The weightiest first.
constexpr std::array<Selector, 6> kSelectors{
    {{"account", &RateRule::account, &Subject::account},
     {"class", &RateRule::customer_class, &Subject::customer_class},
     {"qos", &RateRule::qos, &Subject::qos},
     {"pool", &RateRule::pool, &Subject::pool},
     {"cluster", &RateRule::cluster, &Subject::cluster},
     {"gpu", &RateRule::gpu, &Subject::gpu}}};

// No product of factors and sizes can make a rate that overflows a sum.
constexpr std::int64_t kMostRateMicros = 1'000'000'000'000'000;

Money scaled_rate(Money rate, std::int64_t times, std::int64_t over) {
  return {static_cast<std::int64_t>(
      std::min<Wide>((Wide{rate.micros} * times + over / 2) / over, kMostRateMicros))};
}

template <class Value>
const RateRule* first_with(const Rules& rules, std::optional<Value> RateRule::*key) {
  const auto found =
      std::ranges::find_if(rules, [&](const RateRule* rule) { return (rule->*key).has_value(); });
  return found == rules.end() ? nullptr : *found;
}

Prices::Per kind_of_price(const RateRule& rule, Holds holds) {
  using Per = Prices::Per;
  if (rule.node_rate) return Per::kNode;
  if (rule.billing_rate) return Per::kBilling;
  if (holds == Holds::kGpus) return rule.rate ? Per::kResource : Per::kNothing;
  if (holds == Holds::kPoolWithNoGpus && rule.rate && !rule.pool.empty()) return Per::kMachine;
  return rule.cpu_rate || rule.memory_rate ? Per::kResource : Per::kNothing;
}

}  // namespace

bool covers(const RateRule& rule, const Subject& subject) {
  return std::ranges::all_of(kSelectors, [&](const Selector& selector) {
    return (rule.*selector.wanted).empty() || rule.*selector.wanted == subject.*selector.found;
  });
}

bool in_force(const RateRule& rule, std::chrono::sys_days day) {
  return day >= rule.from.value_or(day) && day <= rule.until.value_or(day);
}

int rank_of(const RateRule& rule) {
  int rank = 0;
  for (const auto& selector : kSelectors)
    rank = rank * 2 + ((rule.*selector.wanted).empty() ? 0 : 1);
  return rank;
}

std::string describe_scope(const RateRule& rule) {
  std::vector<std::string> parts;
  for (const auto& selector : kSelectors) {
    if (const auto& name = rule.*selector.wanted; !name.empty())
      parts.push_back(fmt::format("{} = \"{}\"", selector.key, name));
  }
  for (const auto& [key, day] : {std::pair("from", rule.from), std::pair("until", rule.until)}) {
    if (day) parts.push_back(fmt::format("{} = {}", key, format_time(*day).substr(0, 10)));
  }
  return join(parts, ", ");
}

void sort_by_rank(Rules& rules) {
  std::ranges::stable_sort(rules, std::greater(),
                           [](const RateRule* rule) { return rank_of(*rule); });
}

Rules rules_for(std::span<const RateRule> all, const Subject& subject, std::chrono::sys_days day) {
  Rules rules;
  for (const auto& rule : all) {
    if (in_force(rule, day) && covers(rule, subject)) rules.push_back(&rule);
  }
  sort_by_rank(rules);
  return rules;
}

Prices prices_in(const Rules& rules, Holds holds) {
  Prices prices;
  for (const auto* rule : rules) {
    prices.per = kind_of_price(*rule, holds);
    if (prices.per == Prices::Per::kNothing) continue;
    prices.main = rule;
    break;
  }
  if (prices.per != Prices::Per::kResource) return prices;
  prices.cpu = first_with(rules, &RateRule::cpu_rate);
  prices.memory = first_with(rules, &RateRule::memory_rate);
  if (const auto* rule = first_with(rules, &RateRule::combine))
    prices.combine = rule->combine.value_or(Combine::kSum);
  return prices;
}

Money with_factors(Money rate, const Rules& rules) {
  for (const auto* rule : rules) {
    if (rule->factor) rate = scaled_rate(rate, rule->factor->millionths, Factor{}.millionths);
  }
  return rate;
}

MachineRate rate_on_machine(const Rules& rules, const Pool* shape, Money own) {
  if (rules.empty()) return {own};
  const RateRule own_rule{.pool = "own", .rate = own};
  auto named = rules;
  // The other prices need the machine's shape, and a job's `billing` is not known for a quote.
  std::erase_if(named, [&](const RateRule* rule) {
    return rule->pool.empty() || rule->billing_rate || (shape == nullptr && !rule->rate);
  });
  named.push_back(&own_rule);
  const int gpus = shape != nullptr ? shape->gpus : 1;
  const auto prices = prices_in(named, gpus > 0 ? Holds::kGpus : Holds::kPoolWithNoGpus);

  MachineRate found;
  Money machine;
  const auto add = [&](const RateRule* rule, std::optional<Money> RateRule::*key,
                       std::int64_t times, std::int64_t over) {
    if (rule == nullptr || times == 0) return;
    const auto amount = scaled_rate((rule->*key).value_or(Money{}), times, over);
    machine = prices.combine == Combine::kSum ? machine + amount : std::max(machine, amount);
    if (rule != &own_rule && !contains(found.used, rule)) found.used.push_back(rule);
  };
  if (prices.per == Prices::Per::kNode) {
    add(prices.main, &RateRule::node_rate, 1, 1);
  } else {
    add(prices.main, &RateRule::rate, prices.per == Prices::Per::kMachine ? 1 : gpus, 1);
  }
  if (shape != nullptr) {
    add(prices.cpu, &RateRule::cpu_rate, shape->cpus, 1);
    add(prices.memory, &RateRule::memory_rate, usable_memory_mb(*shape), 1024);
  }
  found.rate = with_factors(scaled_rate(machine, 1, std::max(gpus, 1)), rules);
  return found;
}

}  // namespace capacity
