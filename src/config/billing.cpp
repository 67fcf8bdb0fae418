#include <algorithm>
#include <array>
#include <tuple>

#include "capacity/text.h"
#include "config/sections.h"
#include "config/values.h"

namespace capacity {
namespace {

using Date = std::chrono::sys_days;

constexpr Money kHighestRate{1'000'000'000'000};
constexpr std::int64_t kHighestFactor = 1000;
constexpr int kMostShares = 100'000;

// "2027-01-31", or "2027-01" for the month's first or last day.
Result<Date> parse_date(std::string_view text, bool last) {
  const auto parts = split(trim(text), '-');
  const auto number = [&](std::size_t i, std::size_t digits) {
    return static_cast<int>(parts[i].size() == digits ? parse_count(parts[i]).value_or(0) : 0);
  };
  if (parts.size() == 2 || parts.size() == 3) {
    const auto month = std::chrono::year{number(0, 4)} / number(1, 2);
    const std::chrono::year_month_day date = parts.size() == 3 ? month / number(2, 2) : month / 1;
    if (date.ok() && number(0, 4) >= 1970 && number(0, 4) < 2200) {
      return parts.size() == 2 && last ? Date{month / std::chrono::last} : Date{date};
    }
  }
  return fail(R"('{}' is not a date; write it like 2027-01-31, or "2027-01" for a month)",
              one_line(text, 40));
}

Result<bool> parse_suspended(std::string_view text) {
  const auto policy = lower(trim(text));
  if (policy == "free" || policy == "charged") return policy == "charged";
  return fail(R"(must be "free" or "charged")");
}

Result<Combine> parse_combine(std::string_view text) {
  const auto word = lower(trim(text));
  if (word == "sum" || word == "largest") return word == "sum" ? Combine::kSum : Combine::kLargest;
  return fail(R"(must be "sum" or "largest")");
}

Result<Factor> parse_factor(std::string_view text) {
  const auto number = parse_money(text);
  if (number && number->micros <= kHighestFactor * Factor{}.millionths)
    return Factor{number->micros};
  return fail("'{}' is not a factor; write it like 0.5 or 2, from 0 to {}", one_line(text, 40),
              kHighestFactor);
}

// What a rule decides, as a set of bits.
enum Decides : unsigned { kOfGpus = 1, kOfCpus = 2, kOfMemory = 4, kOfSum = 8, kOfFactor = 16 };

unsigned decided_by(const RateRule& rule) {
  if (rule.node_rate || rule.billing_rate) return kOfGpus | kOfCpus | kOfMemory;
  return (rule.rate ? kOfGpus : 0U) | (rule.cpu_rate ? kOfCpus : 0U) |
         (rule.memory_rate ? kOfMemory : 0U) | (rule.combine ? kOfSum : 0U) |
         (rule.factor ? kOfFactor : 0U);
}

unsigned decided_by(const ServiceUnit& unit) {
  return unit.gpus > 0 ? kOfGpus : kOfCpus | kOfMemory;
}

// Two rules must not decide the same thing for the same jobs on the same day.
void refuse_clash(TableReader& table, const RateRule& rule, unsigned decides,
                  const BillingConfig& billing) {
  const auto scope = [](const RateRule& of) {
    return std::tie(of.pool, of.gpu, of.account, of.customer_class, of.qos, of.cluster);
  };
  const auto clashes = [&](const RateRule& other, unsigned other_decides) {
    return (decides & other_decides) != 0 && scope(rule) == scope(other) &&
           rule.from.value_or(Date::min()) <= other.until.value_or(Date::max()) &&
           other.from.value_or(Date::min()) <= rule.until.value_or(Date::max());
  };
  if (std::ranges::any_of(billing.rates,
                          [&](const RateRule& one) { return clashes(one, decided_by(one)); }) ||
      std::ranges::any_of(billing.service_units, [&](const ServiceUnit& one) {
        return clashes(one.terms, decided_by(one));
      })) {
    table.refuse("",
                 "another rate for the same jobs covers some of the same days; end the earlier one "
                 "with until");
  }
}

void read_price(TableReader& table, std::string_view key, std::optional<Money>& price) {
  if (table.read(key, price) && price > kHighestRate)
    table.refuse(key, "must be at most " + format_cents(kHighestRate));
}

// What a rate and a service unit have in common.
RateRule read_scope_and_rate(TableReader& table) {
  RateRule rule;
  table.read_with("pool", rule.pool, parse_slurm_word);
  if (table.read_with("gpu", rule.gpu, parse_slurm_word)) rule.gpu = lower(rule.gpu);
  // Slurm keeps these in lower case, and allows nearly any character in them.
  for (const auto& [key, name] :
       {std::pair("account", &rule.account), std::pair("class", &rule.customer_class),
        std::pair("qos", &rule.qos), std::pair("cluster", &rule.cluster)}) {
    if (!table.read(key, *name)) continue;
    *name = lower(trim(*name));
    if (name->empty() || name->find(',') != std::string::npos)
      table.refuse(key, "must be one name; write a rate for each, or leave it out for all");
  }
  read_price(table, "rate", rule.rate);
  table.read_with("from", rule.from, [](std::string_view text) { return parse_date(text, false); });
  table.read_with("until", rule.until,
                  [](std::string_view text) { return parse_date(text, true); });
  if (rule.from && rule.until && *rule.until < *rule.from) {
    table.refuse("until", "must not be before from");
  }
  return rule;
}

void refuse_class_with_no_file(TableReader& table, const BillingConfig& billing) {
  if (table.has("class") && billing.accounts.empty())
    table.refuse("class", "needs a file that gives accounts a class; set accounts under [billing]");
}

RateRule read_rate(TableReader& table, const BillingConfig& billing) {
  auto rule = read_scope_and_rate(table);
  read_price(table, "cpu_rate", rule.cpu_rate);
  read_price(table, "memory_rate", rule.memory_rate);
  read_price(table, "node_rate", rule.node_rate);
  read_price(table, "billing_rate", rule.billing_rate);
  table.read_with("combine", rule.combine, parse_combine);
  table.read_with("factor", rule.factor, parse_factor);
  const std::array kinds{rule.rate || rule.cpu_rate || rule.memory_rate || rule.combine,
                         rule.node_rate.has_value(), rule.billing_rate.has_value(),
                         rule.factor.has_value()};
  if (const auto count = std::ranges::count(kinds, true); count == 0) {
    table.refuse("",
                 "one of rate, cpu_rate, memory_rate, node_rate, billing_rate or factor is "
                 "required");
  } else if (count > 1) {
    table.refuse("",
                 "node_rate, billing_rate and factor each stand alone; move the other prices "
                 "to a [[billing.rate]] of their own");
  }
  refuse_class_with_no_file(table, billing);
  refuse_clash(table, rule, decided_by(rule), billing);
  return rule;
}

ServiceUnit read_service_unit(TableReader& table, const BillingConfig& billing) {
  ServiceUnit unit{.gpus = table.has("gpu") ? 1 : 0};
  table.require({"name", "cpus", "memory", "rate"});
  table.read("name", unit.name);
  table.read("gpus", unit.gpus, unit.gpus, 1024);
  table.read("cpus", unit.cpus, 1, 65'000);
  table.read_with("memory", unit.memory_mb, parse_memory);
  unit.terms = read_scope_and_rate(table);
  refuse_class_with_no_file(table, billing);
  refuse_clash(table, unit.terms, decided_by(unit), billing);
  return unit;
}

void read_shares(TableReader& table, BillingConfig& billing) {
  std::string gpu;
  table.read_with("gpu", gpu, parse_slurm_word);
  if (!table.has("mps_per_gpu")) table.require({"shards_per_gpu"});
  for (const auto& [key, divisors] : {std::pair("shards_per_gpu", &billing.shards_per_gpu),
                                      std::pair("mps_per_gpu", &billing.mps_per_gpu)}) {
    int count = 0;
    if (table.read(key, count, 1, kMostShares) && !divisors->emplace(lower(gpu), count).second) {
      table.refuse(key, "is already set for this gpu; remove one");
    }
  }
}

}  // namespace

BillingConfig read_billing(TableReader& table) {
  BillingConfig billing;
  if (std::string currency; table.read("currency", currency)) {
    table.refuse("currency", "belongs at the top of the file, above the first [section]");
  }
  table.read("time_zone", billing.time_zone);
  table.read_with("suspended", billing.charge_suspended, parse_suspended);
  for (const auto& [key, path] :
       {std::pair("directory", &billing.directory), std::pair("accounts", &billing.accounts)}) {
    if (table.read(key, *path) && !path->starts_with('/'))
      table.refuse(key, "must be a full path, starting with /");
  }
  table.read("correction_months", billing.correction_months, 1, 120);
  table.read("issuer", billing.issuer);
  table.read("issuer_address", billing.issuer_address);
  table.table_list("rate",
                   [&](TableReader& rate) { billing.rates.push_back(read_rate(rate, billing)); });
  table.table_list("service_unit", [&](TableReader& unit) {
    billing.service_units.push_back(read_service_unit(unit, billing));
  });
  table.table_list("share", [&](TableReader& shares) { read_shares(shares, billing); });
  return billing;
}

}  // namespace capacity
