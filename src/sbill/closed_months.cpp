#include "sbill/closed_months.h"

#include <algorithm>

namespace capacity::billing {

Result<ClosedMonths> ClosedMonths::find(Site& site, const Archive& archive,
                                        std::optional<Interval> period) {
  ClosedMonths found(site, archive);
  const auto all = archive.closed_months();
  if (!all) return tl::unexpected(all.error());
  if (!period || all->empty()) return found;

  const auto& zone = site.zone;
  const auto closed = zone.span_of(all->front()).with(zone.span_of(all->back()));
  const auto oldest = all->back() - std::chrono::months{site.config.billing.correction_months - 1};
  const auto checked =
      period->contains(closed.to) ? closed.within({zone.span_of(oldest).from, closed.to}) : kNoTime;
  std::vector<Month> months;
  for (const auto month : *all) {
    const auto span = zone.span_of(month);
    if (span.within(*period).empty() && span.within(checked).empty()) continue;
    if (!archive.may_read(month)) {
      site.problems.warn("closed months",
                         fmt::format("{} is closed and you may not read its record, so this is "
                                     "worked out afresh, with no corrections",
                                     format_month(month)));
      return found;
    }
    months.push_back(month);
  }
  for (const auto time : {period->from, period->to}) {
    if (!closed.contains(time) || zone.start_of(zone.day_of(time)) == time) continue;
    return fail("{} is closed and kept by the day; give --from and --to as dates",
                format_month(month_of(zone.day_of(time))));
  }
  found.period_ = *period;
  found.months_ = std::move(months);
  found.closed_ = closed;
  found.checked_ = checked;
  return found;
}

Interval ClosedMonths::open_part(Interval when) const {
  if (closed_.contains(when.from)) when.from = closed_.to;
  if (closed_.contains(when.to - 1s)) when.to = closed_.from;
  return when;
}

Interval ClosedMonths::to_price(Interval period) const {
  period = open_part(period);
  return period.empty() ? kNoTime : period.with(checked_);
}

Result<std::vector<Closing>> ClosedMonths::replay(const Archive::LineSink& sink) {
  const auto& zone = site_.zone;
  std::vector<Closing> shown;
  for (const auto month : months_) {
    const auto closing = archive_.read(month, site_.names, [&](const auto& line, const auto& sum) {
      if (period_.contains(zone.start_of(line.day))) sink(line, sum);
      if (checked_.contains(zone.start_of(line.is_correction() ? line.corrects : line.day))) {
        corrections_.add_billed(line, sum);
      }
    });
    if (!closing) return tl::unexpected(closing.error());
    if (closing->time_zone != zone.name() || closing->currency != site_.config.currency) {
      return fail(
          "{} was closed in the time zone {} and in {}; set billing.time_zone and currency "
          "to those, or start a new billing.directory",
          format_month(month), closing->time_zone, closing->currency);
    }
    if (!zone.span_of(month).within(period_).empty()) shown.push_back(*closing);
  }
  return shown;
}

bool ClosedMonths::intercept(const Charge& charge) {
  if (checked_.contains(charge.when.from)) corrections_.add_current(charge.line, charge.amounts);
  return closed_.contains(charge.when.from);
}

void ClosedMonths::saw(const SacctRow& run) {
  if (!checked_.empty() && run.submit < checked_.to) corrections_.saw(run);
}

LineSums ClosedMonths::corrections(bool all_machines) const {
  if (checked_.empty()) return {};
  return corrections_.lines(site_.zone.day_of(closed_.to), all_machines);
}

}  // namespace capacity::billing
