#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "pricing/archive.h"
#include "pricing/terms.h"
#include "sbill/corrections.h"
#include "sbill/site.h"

namespace capacity::billing {

// The part that closed months play in one bill: their lines stand as they were frozen, and what
// has changed since is added to the first open month.
class ClosedMonths {
 public:
  ClosedMonths(Site& site, const Archive& archive, const std::vector<Credit>& credits)
      : site_(site), archive_(archive), credits_(credits), corrections_(site) {}

  // With no `period` no lines are taken from closed months, though a job's rows can be.
  Result<> find(std::optional<Interval> period, bool for_job);

  // What must be priced afresh for a bill of `period`.
  Interval to_price(Interval period) const;
  // The part of that time that remains when closed months are taken off its ends.
  Interval open_part(Interval when) const;
  // All the closed months, even where they play no part.
  Interval span() const { return span_; }
  // The last `correction_months` months.
  Interval checked() const { return checked_; }
  // The closed months before those, in a bill that carries corrections.
  Interval too_old() const {
    return checked_.empty() ? kNoTime : Interval{span_.from, checked_.from};
  }
  std::vector<PastClasses> past_classes() const;
  // Hands over the frozen lines in the period, and gives the closings that they are from.
  Result<std::vector<Closing>> replay(const Archive::LineSink& sink);
  Result<> read_kept_rows(const RowSink& sink) const;
  // Takes a fresh charge if it falls in a closed month.
  bool intercept(const Line& line, const Amounts& amounts, Interval when);
  void saw(const SacctRow& run);
  LineSums corrections(bool all_machines) const;
  // A sentence for each credit that cannot have its effect, because a job that it touches is
  // absent.
  std::vector<std::string> credits_left_out() const;
  bool matter() const { return !months_.empty(); }

 private:
  // Whether it was recorded or withdrawn since the last month was closed.
  bool is_new(const Credit& credit) const;
  bool touches(const Credit& credit, const Line& line) const;
  void note_credits(const Line& line, const Closing& closing);
  bool is_due(const std::vector<Line>& lines) const;
  std::string reason_from_credits(const std::vector<Line>& lines) const;
  std::string unrecorded_reason(const Line& line, const Closing& closing) const;

  Site& site_;
  const Archive& archive_;
  const std::vector<Credit>& credits_;
  Interval period_;
  Closing last_;
  std::vector<Closing> months_;  // those in the period, and those checked for changes
  std::vector<Closing> recent_;  // those whose rows join the input
  Interval span_ = kNoTime;
  Interval closed_ = kNoTime;  // the same, if the bill takes lines from them
  Interval checked_ = kNoTime;
  Interval compared_ = kNoTime;  // those months, and the older ones that a new credit reaches
  Corrections corrections_;
  // The jobs and accounts whose time each credit in those months covers.
  std::map<const Credit*, std::set<std::pair<JobRef, Name>>> reached_;
  // The credits whose effect may not have been billed yet, and the frozen lines that each touches.
  std::map<const Credit*, std::vector<Line>> awaited_;
};

}  // namespace capacity::billing
