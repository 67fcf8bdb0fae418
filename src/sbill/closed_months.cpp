#include "sbill/closed_months.h"

#include <algorithm>

#include "capacity/text.h"

namespace capacity::billing {

Result<> ClosedMonths::find(std::optional<Interval> period, bool for_job) {
  const auto all = archive_.closed_months();
  if (!all) return tl::unexpected(all.error());
  if (all->empty()) return {};
  const auto& zone = site_.zone;
  const auto closed = span_ = zone.span_of(all->front()).with(zone.span_of(all->back()));
  if (!period && !for_job) return {};
  const bool takes_rows = !period || period->contains(closed.to);
  const auto is_hidden = [&](Month month) {
    if (archive_.may_read(month) && archive_.may_read_all_credits()) return false;
    if (period) {
      site_.problems.warn("closed months",
                          fmt::format("{} is closed and you may not read its record, so this is "
                                      "worked out afresh, with no corrections",
                                      format_month(month)));
    }
    return true;
  };

  auto checked = kNoTime;
  auto recent = kNoTime;
  if (takes_rows) {
    if (is_hidden(all->back())) return {};
    auto last = archive_.closing(all->back());
    if (!last) return tl::unexpected(last.error());
    last_ = std::move(*last);
    auto oldest = all->back() - std::chrono::months{site_.config.billing.correction_months - 1};
    checked = closed.within({zone.span_of(oldest).from, closed.to});
    // What has been accepted shows, however far back it reaches.
    for (const auto& credit : credits_) {
      if (is_new(credit) && credit.effect != Credit::Effect::kPrepayment)
        oldest = std::min(oldest, month_of(zone.day_of(credit.when.from)));
    }
    recent = closed.within({zone.span_of(oldest).from, closed.to});
  }
  std::vector<Closing> months;
  for (const auto month : *all) {
    const auto span = zone.span_of(month);
    if (span.within(period.value_or(kNoTime)).empty() && span.within(recent).empty()) continue;
    if (is_hidden(month)) return {};
    auto closing = archive_.closing(month);
    if (!closing) return tl::unexpected(closing.error());
    months.push_back(std::move(*closing));
  }
  std::ranges::copy_if(months, std::back_inserter(recent_), [&](const Closing& closing) {
    return recent.contains(zone.span_of(closing.month).from);
  });
  if (!period) return {};

  for (const auto time : {period->from, period->to}) {
    if (!closed.contains(time) || zone.start_of(zone.day_of(time)) == time) continue;
    return fail("{} is closed and kept by the day; give --from and --to as dates",
                format_month(month_of(zone.day_of(time))));
  }
  period_ = *period;
  months_ = std::move(months);
  closed_ = closed;
  checked_ = checked;
  compared_ = recent;
  for (const auto& credit : credits_) {
    // Version 1 was closed without the credits whose jobs were not in its input.
    const bool may_be_missed = !last_.has_evidence() && !credit.withdrawn;
    if (credit.is_for_account() || credit.when.within(compared_).empty()) continue;
    reached_[&credit];
    if (is_new(credit) || may_be_missed) awaited_[&credit];
  }
  return {};
}

bool ClosedMonths::is_new(const Credit& credit) const {
  if (!last_.has_evidence())
    return (credit.withdrawn ? credit.withdrawn->time : credit.recorded) >= last_.closed;
  return std::ranges::binary_search(last_.credits, credit.number) == credit.withdrawn.has_value();
}

Interval ClosedMonths::open_part(Interval when) const {
  if (closed_.contains(when.from)) when.from = closed_.to;
  if (closed_.contains(when.to - 1s)) when.to = closed_.from;
  return when;
}

Interval ClosedMonths::to_price(Interval period) const {
  period = open_part(period);
  return period.empty() ? kNoTime : period.with(compared_);
}

std::vector<PastClasses> ClosedMonths::past_classes() const {
  std::vector<PastClasses> all;
  // An account that a month did not bill has the class under which a later one corrected it.
  Classes classes;
  for (auto closing = recent_.rbegin(); closing != recent_.rend(); ++closing) {
    for (const auto& statement : closing->statements)
      classes[lower(statement.account)] = lower(statement.details.customer_class);
    all.push_back({site_.zone.span_of(closing->month), classes});
  }
  return all;
}

bool ClosedMonths::touches(const Credit& credit, const Line& line) const {
  if (!credit.concerns(line, site_.names)) return false;
  const auto& zone = site_.zone;
  const auto when = line.is_correction() ? zone.span_of(month_of(line.corrects))
                                         : Interval{zone.start_of(line.day),
                                                    zone.start_of(line.day + std::chrono::days{1})};
  return !when.within(credit.when).empty();
}

void ClosedMonths::note_credits(const Line& line, const Closing& closing) {
  if (!line.job || line.cause == Cause::kKept) return;
  std::erase_if(awaited_, [&](const auto& entry) {
    const auto& credit = *entry.first;
    return !credit.withdrawn && credit.recorded <= closing.closed && credit.explains(line) &&
           touches(credit, line);
  });
  for (auto& [credit, lines] : awaited_) {
    const bool would_change =
        credit->withdrawn ? credit->explains(line) : is_charged(line.kind) && !line.is_correction();
    // One that is older than the month's closing was weighed then.
    const bool was_weighed = !is_new(*credit) && credit->recorded < closing.closed;
    if (would_change && !was_weighed && touches(*credit, line))
      lines.push_back(Corrections::key_of(line));
  }
}

// Version 1 kept no reasons.
std::string ClosedMonths::unrecorded_reason(const Line& line, const Closing& closing) const {
  std::vector<std::string> reasons;
  for (const auto& credit : credits_) {
    const bool fits = line.is_correction()
                          ? credit.recorded >= site_.zone.span_of(month_of(line.corrects)).to
                          : credit.explains(line);
    if (fits && credit.recorded <= closing.closed && touches(credit, line))
      reasons.push_back(credit.reason);
  }
  if (!reasons.empty() || !line.is_correction()) return join(reasons, "; ");
  return "the records or the rates changed after the month was closed";
}

Result<std::vector<Closing>> ClosedMonths::replay(const Archive::LineSink& sink) {
  const auto& zone = site_.zone;
  std::vector<Closing> shown;
  for (const auto& head : months_) {
    if (head.time_zone != zone.name() || head.currency != site_.config.currency) {
      return fail(
          "{} was closed in the time zone {} and in {}; set billing.time_zone and currency "
          "to those, or start a new billing.directory",
          format_month(head.month), head.time_zone, head.currency);
    }
    auto closing = archive_.read(head.month, site_.names, [&](Line line, const Amounts& sum) {
      if (compared_.contains(zone.start_of(line.is_correction() ? line.corrects : line.day))) {
        corrections_.add_billed(line, sum, !head.has_evidence());
        note_credits(line, head);
      }
      if (!period_.contains(zone.start_of(line.day))) return;
      if (!head.has_evidence() &&
          (line.is_correction() || line.is_refunded() || line.is_money_alone()))
        line.reason = site_.names.of(unrecorded_reason(line, head));
      sink(line, sum);
    });
    if (!closing) return tl::unexpected(closing.error());
    if (!zone.span_of(head.month).within(period_).empty()) shown.push_back(std::move(*closing));
  }
  return shown;
}

Result<> ClosedMonths::read_kept_rows(const RowSink& sink) const {
  for (const auto& closing : recent_) {
    const auto age =
        std::min<std::int64_t>((last_.month - closing.month).count() + 1, SacctRow::kReplaced - 1);
    auto read = archive_.read_rows(closing.month, site_.names, [&](SacctRow row) {
      row.age = std::max(row.age, static_cast<std::uint8_t>(age));
      sink(row);
    });
    if (!read) return read;
  }
  return {};
}

bool ClosedMonths::intercept(const Line& line, const Amounts& amounts, Interval when) {
  if (!compared_.contains(when.from)) return closed_.contains(when.from);
  corrections_.add_current(line, amounts);
  for (auto& [credit, payers] : reached_) {
    if (!credit->when.within(when).empty() && credit->concerns(line, site_.names))
      payers.emplace(line.job, line.account);
  }
  return true;
}

void ClosedMonths::saw(const SacctRow& run) {
  if (!compared_.empty() && run.submit < compared_.to) corrections_.saw(run);
}

std::string ClosedMonths::reason_from_credits(const std::vector<Line>& lines) const {
  std::vector<std::string> all;
  std::vector<std::string> news;
  for (const auto& credit : credits_) {
    // A line knows only its month, in which another's credit can lie too.
    const auto payers = reached_.find(&credit);
    if (std::ranges::none_of(lines, [&](const Line& line) {
          return credit.explains(line) && touches(credit, line) &&
                 (payers == reached_.end() || payers->second.contains({line.job, line.account}));
        }))
      continue;
    if (!credit.withdrawn) all.push_back(credit.reason);
    if (!is_new(credit)) continue;
    news.push_back(credit.withdrawn ? fmt::format("\"{}\" was withdrawn: {}", credit.reason,
                                                  credit.withdrawn->reason)
                                    : credit.reason);
  }
  return join(news.empty() ? all : news, "; ");
}

// In a month that is no longer checked, only what a new credit or withdrawal brings about is due. A
// credit for a job that came late brings its charge along.
bool ClosedMonths::is_due(const std::vector<Line>& lines) const {
  if (checked_.contains(site_.zone.start_of(lines.front().corrects))) return true;
  return std::ranges::any_of(credits_, [&](const Credit& credit) {
    return is_new(credit) && std::ranges::any_of(lines, [&](const Line& line) {
             return touches(credit, line) &&
                    (credit.explains(line) || (credit.job && !credit.withdrawn));
           });
  });
}

LineSums ClosedMonths::corrections(bool all_machines) const {
  if (compared_.empty()) return {};
  return corrections_.lines(checked_, all_machines, [&](const auto& lines) {
    return is_due(lines) ? std::optional(reason_from_credits(lines)) : std::nullopt;
  });
}

std::vector<std::string> ClosedMonths::credits_left_out() const {
  std::vector<std::string> sentences;
  for (const auto& [credit, lines] : awaited_) {
    const auto absent =
        std::ranges::find_if(lines, [&](const Line& line) { return corrections_.is_absent(line); });
    if (absent == lines.end()) continue;
    const auto way_out = credit->job && !credit->withdrawn
                             ? "withdraw it, and use `sbill credit --account`"
                             : fmt::format(
                                   "settle it with `sbill {} --account`, close with --force, and "
                                   "give no such export later",
                                   credit->withdrawn ? "charge" : "credit");
    sentences.push_back(fmt::format(
        "{}credit {} ({}) is left out for job {} of {}, which cannot be priced from this input; "
        "add that month's export. If there is none, {}",
        credit->withdrawn ? "the withdrawal of " : "", credit->number, one_line(credit->reason, 60),
        format_job(absent->job), format_month(month_of(absent->corrects)), way_out));
  }
  return sentences;
}

}  // namespace capacity::billing
