#include <algorithm>

#include "capacity/text.h"
#include "config/sections.h"
#include "config/values.h"

namespace capacity {
namespace {

using Date = std::chrono::sys_days;

constexpr Money kHighestRate{1'000'000'000'000};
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

// Two rates for the same thing on the same day.
bool rates_clash(const DatedRate& a, const DatedRate& b) {
  return a.pool == b.pool && a.gpu == b.gpu &&
         a.from.value_or(Date::min()) <= b.until.value_or(Date::max()) &&
         b.from.value_or(Date::min()) <= a.until.value_or(Date::max());
}

DatedRate read_dated_rate(TableReader& table, bool for_gpus, const BillingConfig& billing) {
  DatedRate rate;
  table.require({"rate"});
  table.read_with("pool", rate.pool, parse_slurm_word);
  if (table.read_with("gpu", rate.gpu, parse_slurm_word)) rate.gpu = lower(rate.gpu);
  if (table.read("rate", rate.rate) && rate.rate > kHighestRate) {
    table.refuse("rate", "must be at most " + format_cents(kHighestRate));
  }
  table.read_with("from", rate.from, [](std::string_view text) { return parse_date(text, false); });
  table.read_with("until", rate.until,
                  [](std::string_view text) { return parse_date(text, true); });
  if (rate.from && rate.until && *rate.until < *rate.from) {
    table.refuse("until", "must not be before from");
  }
  const auto clashes = [&](const DatedRate& other) { return for_gpus && rates_clash(rate, other); };
  const auto unit_clashes = [&](const ServiceUnit& unit) {
    return (unit.gpus > 0) == for_gpus && rates_clash(rate, unit.terms);
  };
  if (std::ranges::any_of(billing.rates, clashes) ||
      std::ranges::any_of(billing.service_units, unit_clashes)) {
    table.refuse("",
                 "another rate for the same gpu and pool covers some of the same days; end the "
                 "earlier one with until");
  }
  return rate;
}

ServiceUnit read_service_unit(TableReader& table, const BillingConfig& billing) {
  ServiceUnit unit{.gpus = table.has("gpu") ? 1 : 0};
  table.require({"name", "cpus", "memory"});
  table.read("name", unit.name);
  table.read("gpus", unit.gpus, unit.gpus, 1024);
  table.read("cpus", unit.cpus, 1, 65'000);
  table.read_with("memory", unit.memory_mb, parse_memory);
  unit.terms = read_dated_rate(table, unit.gpus > 0, billing);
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
  if (table.read("directory", billing.directory) && !billing.directory.starts_with('/')) {
    table.refuse("directory", "must be a full path, starting with /");
  }
  table.read("correction_months", billing.correction_months, 1, 120);
  table.read("issuer", billing.issuer);
  table.table_list("rate", [&](TableReader& rate) {
    billing.rates.push_back(read_dated_rate(rate, true, billing));
  });
  table.table_list("service_unit", [&](TableReader& unit) {
    billing.service_units.push_back(read_service_unit(unit, billing));
  });
  table.table_list("share", [&](TableReader& shares) { read_shares(shares, billing); });
  return billing;
}

}  // namespace capacity
