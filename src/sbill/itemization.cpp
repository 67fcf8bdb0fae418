#include "sbill/itemization.h"

#include <algorithm>
#include <map>

#include "capacity/text.h"

namespace capacity::billing {
namespace {

constexpr std::size_t kMostJobsNamed = 5;

std::string name_of_item(const Line& key, const Names& names) {
  const auto& product = names[key.product];
  std::string text;
  switch (key.unit) {
    case Unit::kGpu: text = product.empty() ? "GPUs" : product + " GPUs"; break;
    case Unit::kMachine: text = "Machines"; break;
    case Unit::kServiceUnit: text = product + " units"; break;
    case Unit::kCpu: text = "CPUs"; break;
    case Unit::kMemory: text = "Memory"; break;
    case Unit::kNode: text = "Nodes"; break;
    case Unit::kBilling: text = "Slurm's billing units"; break;
  }
  if (key.source != Name{}) text += " from " + names[key.source];
  return key.kind == Kind::kRounding ? text + ", rounded up to whole hours" : text;
}

std::string list_jobs(const std::set<JobRef>& jobs) {
  std::vector<std::string> ids;
  for (auto job = jobs.begin(); job != jobs.end() && ids.size() < kMostJobsNamed; ++job)
    ids.push_back(format_job(*job));
  const auto more =
      jobs.size() > ids.size() ? fmt::format(" and {} more", jobs.size() - ids.size()) : "";
  return fmt::format("job{} {}{}", jobs.size() > 1 ? "s" : "", join(ids, ", "), more);
}

// "3 Nov to 15 Nov", with spaces at which a date cannot break.
std::string describe_days(Day first, Day last) {
  const auto one = [](Day day) {
    return fmt::format("{}\u00a0{:.3}", unsigned{std::chrono::year_month_day{day}.day()},
                       name_of_month(month_of(day)));
  };
  return first == last ? one(first) : fmt::format("{} to {}", one(first), one(last));
}

void drop_empty_columns(Sheet& sheet) {
  for (auto column = sheet.labels; column-- > 0;) {
    if (std::ranges::any_of(sheet.rows, [&](const auto& row) { return !row[column].empty(); }))
      continue;
    const auto at = static_cast<std::ptrdiff_t>(column);
    sheet.header.erase(sheet.header.begin() + at);
    for (auto& row : sheet.rows) row.erase(row.begin() + at);
    --sheet.labels;
  }
}

}  // namespace

void Itemization::add(const Line& line, const Amounts& amounts) {
  if (!has_payer(line, amounts)) return;
  const bool is_usage = is_charged(line.kind) || line.kind == Kind::kRounding;
  const auto waived = line.is_refunded() ? amounts.quantity * line.rate.micros : 0;
  // Less than a cent of rounding is left to the line that makes the page add up.
  if (!line.is_correction() && (is_usage || waived != 0) && amounts.quantity != 0) {
    auto& usage = usage_[{.cluster = line.cluster,
                          .pool = line.pool,
                          .source = line.source,
                          .product = line.product,
                          .qos = line.qos,
                          .rate = line.rate,
                          .kind = line.kind == Kind::kRounding ? line.kind : Kind::kUnknown,
                          .unit = line.unit}];
    usage.amounts += {.quantity = amounts.quantity, .cost = amounts.quantity * line.rate.micros};
    usage.first = std::min(usage.first, line.day);
    usage.last = std::max(usage.last, line.day);
  }

  Line key{.account = line.account, .reason = line.reason, .corrects = line.corrects};
  if (line.is_correction()) {
    if (!is_usage && amounts.cost == 0) return;
    adjustments_[key].cost += amounts.cost;
  } else if (line.is_money_alone() || line.is_refunded()) {
    std::tie(key.kind, key.cause) = std::tie(line.kind, line.cause);
    adjustments_[key].cost += amounts.cost - waived;
    adjustments_[key].gpu_time += amounts.gpu_time;
  } else {
    return;
  }
  if (line.job) adjustments_[key].jobs.insert(line.job);
}

Itemization::Part Itemization::usage(const Names& names) const {
  using Labels = std::tuple<Unit, std::string, std::string, std::string, std::string>;
  std::multimap<Labels, const std::pair<const Line, Usage>*> sorted;
  std::set<Name> clusters;
  // With enough decimals, each quantity times its rate gives its amount.
  int decimals = 2;
  for (const auto& entry : usage_) {
    const auto& [key, usage] = entry;
    sorted.emplace(Labels{key.unit, name_of_item(key, names), names[key.cluster], names[key.pool],
                          names[key.qos]},
                   &entry);
    if (key.cluster != Name{}) clusters.insert(key.cluster);
    const auto shown = Wide{rounded_ratio(usage.amounts.quantity, kHour / 100)} * (kHour / 100);
    if (to_cents(shown * key.rate.micros) != to_cents(usage.amounts.cost)) decimals = 4;
  }

  Part part{
      {5, {"item", "cluster", "partition", "QOS", "days", "quantity", "unit", "rate", "amount"}}};
  for (auto group = sorted.begin(); group != sorted.end();) {
    const auto& [unit, item, cluster, pool, qos] = group->first;
    std::vector<const std::pair<const Line, Usage>*> rates;
    for (const auto end = sorted.upper_bound(group->first); group != end; ++group)
      rates.push_back(group->second);
    std::ranges::sort(
        rates, {}, [](const auto* one) { return std::pair(one->second.first, one->first.rate); });
    for (const auto* entry : rates) {
      const auto& [key, usage] = *entry;
      // The days tell apart the rates of one item.
      auto days = rates.size() > 1 ? describe_days(usage.first, usage.last) : "";
      const auto amount = to_cents(usage.amounts.cost);
      part.sum += amount;
      part.sheet.rows.push_back({item, clusters.size() > 1 ? cluster : "", pool, qos,
                                 std::move(days),
                                 format_ratio(usage.amounts.quantity, kHour, decimals),
                                 unit == Unit::kServiceUnit || unit == Unit::kBilling
                                     ? "unit-hours"
                                     : fmt::format("{}-hours", name_of(unit)),
                                 format_exact(key.rate), format_cents(amount)});
    }
  }
  drop_empty_columns(part.sheet);
  return part;
}

std::string Itemization::describe_adjustment(const Line& key, const Adjustment& adjustment) {
  const auto jobs = adjustment.jobs.empty() ? "" : " for " + list_jobs(adjustment.jobs);
  if (key.is_correction())
    return fmt::format("Correction to {}{}", format_month(month_of(key.corrects)), jobs);
  if (!key.is_refunded()) return (key.kind == Kind::kFee ? "Charge" : "Credit") + jobs;
  return fmt::format(
      "{}{}{}", key.cause == Cause::kOutage ? "Outage" : "Refund", jobs,
      adjustment.gpu_time == 0
          ? ""
          : fmt::format(" ({} GPU-hours)", format_ratio(adjustment.gpu_time, kHour, 2)));
}

Itemization::Part Itemization::adjustments(const Names& names, bool with_accounts) const {
  Part part{{3, {"account", "item", "reason", "amount"}}};
  for (const auto& [key, adjustment] : adjustments_) {
    const auto amount = to_cents(adjustment.cost);
    part.sum += amount;
    part.sheet.rows.push_back({with_accounts ? names[key.account] : "",
                               describe_adjustment(key, adjustment), names[key.reason],
                               format_cents(amount)});
  }
  std::ranges::sort(part.sheet.rows);
  drop_empty_columns(part.sheet);
  return part;
}

}  // namespace capacity::billing
