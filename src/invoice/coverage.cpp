#include "invoice/coverage.h"

#include <algorithm>

#include "invoice/resource.h"

namespace capacity::invoice {

Periods united(std::vector<Interval> stretches) {
  std::ranges::sort(stretches, {}, &Interval::from);
  Periods periods;
  for (const auto& stretch : stretches) {
    if (stretch.empty()) continue;
    if (periods.empty() || periods.back().to < stretch.from) periods.push_back(stretch);
    periods.back() = periods.back().with(stretch);
  }
  return periods;
}

bool holds(const Periods& periods, Time time) {
  return std::ranges::any_of(periods, [&](Interval period) { return period.contains(time); });
}

Interval span_of(const Periods& periods) {
  return periods.empty() ? billing::kNoTime : periods.front().with(periods.back());
}

void Coverage::add(std::size_t file, const Row& row) {
  auto& seen = seen_.try_emplace({row.provider, row.billing_account}, Seen{.selected = asked_})
                   .first->second;
  const auto& when = row.figures.when;
  if (row.figures.category != Category::kUsage) return;

  // A row cannot be divided, so the period's ends move to those of the machines' rows. One month
  // then begins where the last ended.
  for (const auto end : {&Interval::from, &Interval::to}) {
    const bool cuts = when.from < asked_.*end && asked_.*end < when.to;
    if (cuts && row.figures.time && resource_of(row).type == Resource::Type::kMachine)
      seen.selected.*end = std::max(seen.selected.*end, when.to);
  }

  // Last month's usage that came late does not show that last month is covered.
  const auto billed = when.within({row.figures.billing_start, billing::kAllTime.to});
  if (billed.empty()) return;
  auto& part = seen.parts[{file, row.figures.billing_start}];
  part.by_all_rows = part.by_all_rows.with(billed);
  // A monthly fee's row reaches past the day on which the export was made.
  if (when.length() <= kDay + 1h) part.by_short_rows = part.by_short_rows.with(billed);
}

std::map<BillingAccount, Coverage::Account> Coverage::accounts() const {
  const bool closed = asked_.from != billing::kAllTime.from && asked_.to != billing::kAllTime.to;
  std::map<BillingAccount, Account> accounts;
  for (const auto& [name, seen] : seen_) {
    std::vector<Interval> covered;
    std::vector<Interval> compared;
    for (const auto& [key, part] : seen.parts) {
      covered.push_back(part.by_short_rows.empty() ? part.by_all_rows : part.by_short_rows);
      compared.push_back(covered.back().within(seen.selected));
    }
    if (closed) compared = {seen.selected};
    accounts[name] = {united(covered), seen.selected, united(compared)};
  }
  return accounts;
}

}  // namespace capacity::invoice
