#include "pricing/tariff.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity::billing {
namespace {

using Per = Prices::Per;

Interval days_in_force(const RateRule& rule, const Zone& zone) {
  return {rule.from ? zone.start_of(*rule.from) : kAllTime.from,
          rule.until ? zone.start_of(*rule.until + std::chrono::days{1}) : kAllTime.to};
}

bool lacks_gpus(const Pool* pool) { return pool != nullptr && pool->gpus == 0; }

bool prices_cpus(const RateRule& rule, const Pool* pool) {
  return prices_in({&rule}, lacks_gpus(pool) ? Holds::kPoolWithNoGpus : Holds::kNoGpu).per !=
             Per::kNothing &&
         rule.gpu.empty();
}

// Rounded up, so that a share just over a whole number of units is never taken for it.
std::int64_t share_in(std::int64_t parts, std::int64_t of) {
  return of == 0 ? 0 : (parts + of - 1) / of;
}

void rate_in_units(const ServiceUnit& unit, std::int64_t gpu_parts, const Resources& held,
                   Rating& rating) {
  std::int64_t largest = 0;
  for (const auto& [of, parts] :
       {std::pair(Unit::kGpu, share_in(gpu_parts, unit.gpus)),
        std::pair(Unit::kCpu, share_in(held.cpus * kWhole, unit.cpus)),
        std::pair(Unit::kMemory, share_in(held.memory_mb * kWhole, unit.memory_mb))}) {
    if (parts > largest) std::tie(rating.decided_by, largest) = std::pair(of, parts);
  }
  rating.items[0].parts = unit.gpus > 0 ? share_in(largest, kWhole) * kWhole : largest;
}

void keep_dearest(Rating& rating) {
  rating.items[0] = *std::max_element(
      rating.items.begin(), rating.items.begin() + static_cast<std::ptrdiff_t>(rating.count),
      [](const Rating::Item& a, const Rating::Item& b) {
        return Wide{a.parts} * a.rate.micros < Wide{b.parts} * b.rate.micros;
      });
  rating.count = 1;
  rating.decided_by = rating.items[0].unit;
}

// `rate = 2.00 for gpu = "a100"`
std::string describe_rule(const RateRule& rule) {
  std::vector<std::string> prices;
  for (const auto& [key, price] :
       {std::pair("rate", rule.rate), std::pair("cpu_rate", rule.cpu_rate),
        std::pair("memory_rate", rule.memory_rate), std::pair("node_rate", rule.node_rate),
        std::pair("billing_rate", rule.billing_rate)}) {
    if (price) prices.push_back(fmt::format("{} = {}", key, format_exact(*price)));
  }
  if (rule.combine) {
    prices.push_back(
        fmt::format("combine = \"{}\"", rule.combine == Combine::kSum ? "sum" : "largest"));
  }
  if (rule.factor) prices.push_back("factor = " + format_exact({rule.factor->millionths}));
  const auto scope = describe_scope(rule);
  return join(prices, ", ") + (scope.empty() ? "" : " for " + scope);
}

std::string describe_unit(const ServiceUnit& unit) {
  return fmt::format("the service unit {} ({}{} and {} MiB) at {}", unit.name,
                     unit.gpus > 0 ? counted(unit.gpus, "GPU") + ", " : "",
                     counted(unit.cpus, "CPU"), unit.memory_mb, describe_rule(unit.terms));
}

}  // namespace

std::size_t Tariff::KeyHash::operator()(const Key& key) const noexcept {
  const auto pair = [](std::uint64_t high, std::uint64_t low) { return high << 32U | low; };
  return mix_hash(mix_hash(pair(key.pool.value, key.gpu.value), pair(key.stretch, key.qos.value)),
                  pair(key.account.value, key.cluster.value));
}

Tariff::Tariff(const Terms& terms, std::string home, Names& names)
    : terms_(terms),
      units_(terms.config.billing.service_units),
      home_(std::move(home)),
      names_(names),
      rules_(terms.config.billing.rates),
      has_rates_(!units_.empty()),
      changes_{terms.open.from, terms.open.to} {
  for (const auto& pool : terms.config.pools) {
    has_rates_ = has_rates_ || !pool.sources.empty();
    if (pool.sources.empty() && pool.rate != Money{})
      rules_.push_back({.pool = pool.name, .rate = pool.rate});
  }
  const auto study = [&](const RateRule& rule) {
    has_rates_ = has_rates_ || !rule.factor;
    asks_account_ = asks_account_ || !rule.account.empty() || !rule.customer_class.empty();
    asks_qos_ = asks_qos_ || !rule.qos.empty();
    asks_cluster_ = asks_cluster_ || !rule.cluster.empty();
    const auto days = days_in_force(rule, terms.zone);
    changes_.insert(changes_.end(), {days.from, days.to});
  };
  for (const auto& rule : rules_) study(rule);
  for (const auto& unit : units_) study(unit.terms);
  for (const auto& past : terms.past_classes)
    changes_.insert(changes_.end(), {past.when.from, past.when.to});
  std::ranges::sort(changes_);
  changes_.erase(std::unique(changes_.begin(), changes_.end()), changes_.end());
}

bool Tariff::charges_cpus(Name pool) const {
  const auto is_there = [&](const RateRule& rule) {
    return rule.pool.empty() || rule.pool == names_[pool];
  };
  const auto* shape = find_pool(terms_.config, names_[pool]);
  return std::ranges::any_of(
             rules_,
             [&](const RateRule& rule) { return is_there(rule) && prices_cpus(rule, shape); }) ||
         std::ranges::any_of(units_, [&](const ServiceUnit& unit) {
           return unit.gpus == 0 && is_there(unit.terms);
         });
}

bool Tariff::ever_charges_cpus(const Line& line, Time time) const {
  const auto party = party_of(line, time);
  const auto* shape = find_pool(terms_.config, party.pool);
  return std::ranges::any_of(rules_,
                             [&](const RateRule& rule) {
                               return covers(rule, party.subject()) && prices_cpus(rule, shape);
                             }) ||
         std::ranges::any_of(units_, [&](const ServiceUnit& unit) {
           return unit.gpus == 0 && covers(unit.terms, party.subject());
         });
}

Tariff::Party Tariff::party_of(const Line& line, Time time) const {
  Party party{.pool = names_[line.pool],
              .gpu = names_[line.product],
              .account = lower(names_[line.account]),
              .qos = lower(names_[line.qos]),
              .cluster = lower(line.cluster == Name{} ? home_ : names_[line.cluster])};
  const auto take_class = [&](const Classes& classes) {
    if (const auto found = classes.find(party.account); found != classes.end())
      party.customer_class = found->second;
  };
  if (const auto& today = terms_.config.billing.classes) take_class(*today);
  for (const auto& past : terms_.past_classes) {
    if (past.when.contains(time)) take_class(past.classes);
  }
  return party;
}

const Tariff::Price& Tariff::price_of(const Line& line, Usage usage, Money own, Time time) {
  const Key key{
      line.pool,
      line.product,
      asks_account_ ? line.account : Name{},
      asks_qos_ ? line.qos : Name{},
      asks_cluster_ ? line.cluster : Name{},
      static_cast<std::uint32_t>(std::ranges::upper_bound(changes_, time) - changes_.begin()),
      usage,
      own};
  const auto found = prices_.find(key);
  if (found != prices_.end()) return found->second;
  return prices_.emplace(key, work_out(key, line, time)).first->second;
}

Tariff::Price Tariff::work_out(const Key& key, const Line& line, Time time) {
  const auto party = party_of(line, time);
  const auto day = terms_.zone.day_of(time);
  const auto rules = rules_for(rules_, party.subject(), day);
  Price price{.pool = find_pool(terms_.config, party.pool)};
  if (terms_.open.contains(time)) note_matches(party, rules, key.usage, price.pool, day);
  if (key.usage == Usage::kMachine) {
    const auto [rate, used] = capacity::rate_on_machine(rules, price.pool, key.own);
    const bool keeps_own = std::ranges::none_of(
        used, [](const RateRule* rule) { return rule->rate || rule->node_rate; });
    price.main = rate;
    price.rule = names_.of(explain(
        used, rules, keeps_own ? "the pool's or source's rate of " + format_exact(key.own) : ""));
    return price;
  }

  const bool has_gpus = key.usage == Usage::kGpus;
  auto& prices = price.prices;
  prices = prices_in(rules, has_gpus                 ? Holds::kGpus
                            : lacks_gpus(price.pool) ? Holds::kPoolWithNoGpus
                                                     : Holds::kNoGpu);
  // A service unit wins against a rate that is as specific.
  int rank = prices.main == nullptr ? 0 : rank_of(*prices.main);
  for (const auto& unit : units_) {
    const auto& terms = unit.terms;
    if ((unit.gpus > 0) != has_gpus || !in_force(terms, day) || !covers(terms, party.subject()) ||
        rank_of(terms) < rank) {
      continue;
    }
    rank = rank_of(terms);
    price.unit = &unit;
  }
  const auto factored = [&](const RateRule* rule, std::optional<Money> RateRule::*which) {
    return rule == nullptr ? Money{} : with_factors((rule->*which).value_or(Money{}), rules);
  };
  if (price.unit != nullptr) {
    price.unit_name = names_.of(price.unit->name);
    price.main = factored(&price.unit->terms, &RateRule::rate);
    price.rule = names_.of(explain({}, rules, describe_unit(*price.unit)));
    return price;
  }
  price.main = factored(prices.main, prices.per == Per::kNode      ? &RateRule::node_rate
                                     : prices.per == Per::kBilling ? &RateRule::billing_rate
                                                                   : &RateRule::rate);
  price.cpu = factored(prices.cpu, &RateRule::cpu_rate);
  price.memory = factored(prices.memory, &RateRule::memory_rate);
  price.rule = names_.of(explain({prices.main, prices.cpu, prices.memory}, rules, ""));
  return price;
}

std::string Tariff::explain(const Rules& used, const Rules& all, std::string first) const {
  std::vector<std::string> parts;
  if (!first.empty()) parts.push_back(std::move(first));
  const auto add = [&](const RateRule& rule) {
    const bool is_own = &rule >= rules_.data() + terms_.config.billing.rates.size();
    auto text = (is_own ? "the pool's own " : "") + describe_rule(rule);
    if (!contains(parts, text)) parts.push_back(std::move(text));
  };
  for (const auto* rule : used) {
    if (rule != nullptr) add(*rule);
  }
  for (const auto* rule : all) {
    if (rule->factor) add(*rule);
  }
  return join(parts, "; ");
}

bool Tariff::rate(const Line& line, std::int64_t gpu_parts, const Resources& held, Time time,
                  Rating& rating) {
  const auto& price = price_of(line, gpu_parts > 0 ? Usage::kGpus : Usage::kNoGpu, {}, time);
  const auto& prices = price.prices;
  rating.rule = price.rule;
  const auto alone = [&](Unit unit, std::int64_t parts) {
    rating.items[0] = {unit, {}, price.main, parts};
    return true;
  };
  if (price.unit != nullptr) {
    rating.items[0] = {Unit::kServiceUnit, price.unit_name, price.main};
    rate_in_units(*price.unit, gpu_parts, held, rating);
    return true;
  }
  switch (prices.per) {
    case Per::kNothing: return false;
    case Per::kNode: return alone(Unit::kNode, held.nodes * kWhole);
    case Per::kBilling: return alone(Unit::kBilling, held.billing * kWhole);
    case Per::kMachine:
      if (price.pool->cpus == 0) return false;
      return alone(Unit::kMachine, share_in(held.cpus * kWhole, price.pool->cpus));
    case Per::kResource: break;
  }
  rating.count = 0;
  // What is free gets no line of its own beside another.
  const auto add = [&](bool has_price, const Rating::Item& item) {
    if (has_price && (rating.count == 0 || item.rate != Money{}))
      rating.items.at(rating.count++) = item;
  };
  add(gpu_parts > 0, {Unit::kGpu, line.product, price.main, gpu_parts});
  add(prices.cpu != nullptr, {Unit::kCpu, {}, price.cpu, held.cpus * kWhole});
  add(prices.memory != nullptr, {Unit::kMemory, {}, price.memory, held.memory_mb * kWhole / 1024});
  if (prices.combine == Combine::kLargest && rating.count > 1) keep_dearest(rating);
  return true;
}

std::pair<Money, Name> Tariff::rate_on_machine(const Line& line, Money own, Time time) {
  const auto& price = price_of(line, Usage::kMachine, own, time);
  return {price.main, price.rule};
}

// A rule that a more specific one overrides has matched all the same.
void Tariff::note_matches(const Party& party, const Rules& rules, Usage usage, const Pool* pool,
                          Day day) {
  if (!party.gpu.empty()) gpus_seen_.insert(party.gpu);
  for (const auto* rule : rules) {
    const bool fits = usage == Usage::kMachine ? !rule->pool.empty() && !rule->billing_rate
                      : usage == Usage::kGpus  ? true
                                               : !rule->rate || prices_cpus(*rule, pool);
    if (fits || rule->factor) matched_.insert(rule);
  }
  for (const auto& unit : units_) {
    if (usage == (unit.gpus > 0 ? Usage::kGpus : Usage::kNoGpu) && in_force(unit.terms, day) &&
        covers(unit.terms, party.subject())) {
      matched_.insert(&unit.terms);
    }
  }
}

std::string Tariff::why_unmatched(const RateRule& rule, bool for_gpus) const {
  if (!rule.gpu.empty() && !gpus_seen_.empty() && !gpus_seen_.contains(rule.gpu)) {
    return "; the GPU types here are " +
           one_line(join({gpus_seen_.begin(), gpus_seen_.end()}, ", "), 200);
  }
  const auto* pool = find_pool(terms_.config, rule.pool);
  if (for_gpus && !rule.pool.empty() && rank_of(rule) == rank_of({.pool = rule.pool}) &&
      pool == nullptr)
    return "; it is per GPU-hour, and jobs with no GPU need cpu_rate or node_rate";
  const bool on_machines = std::ranges::any_of(
      prices_, [](const auto& entry) { return entry.first.usage == Usage::kMachine; });
  return on_machines && rule.pool.empty() && !rule.factor
             ? "; on cloud machines, only a rate that names the pool counts"
             : "";
}

std::vector<std::string> Tariff::unmatched(Interval span) const {
  std::vector<std::string> sentences;
  const auto check = [&](const RateRule& rule, const std::string& words, bool for_gpus) {
    if (matched_.contains(&rule) || days_in_force(rule, terms_.zone).within(span).empty()) return;
    sentences.push_back(
        fmt::format("no job in this bill matches {}{}", words, why_unmatched(rule, for_gpus)));
  };
  for (std::size_t i = 0; i < terms_.config.billing.rates.size(); ++i)
    check(rules_[i], describe_rule(rules_[i]), rules_[i].rate.has_value());
  for (const auto& unit : units_) check(unit.terms, describe_unit(unit), false);
  return sentences;
}

}  // namespace capacity::billing
