#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "sbill/site.h"
#include "sbill/tally.h"

namespace capacity::billing {

constexpr std::string_view kRateHasChanged = "the rate has changed";

// Compares closed months as they were billed with what they would be billed today.
//
// A run that cannot be priced today, for want of its rows or its books, is no correction.
class Corrections {
 public:
  // The reason for the differing lines of one debt, if credits account for them. Else it is empty.
  // There is none if the debt is not to be corrected.
  using CreditReason = std::function<std::optional<std::string>(const std::vector<Line>& lines)>;

  explicit Corrections(Site& site) : site_(site) {}

  // A line of a closed month, or an earlier correction to one. If the month has `no_rows`, the
  // input alone can show its runs, and may hold only what --truncate left of them.
  void add_billed(const Line& line, const Amounts& amounts, bool no_rows);
  void add_current(const Line& line, const Amounts& amounts);
  // The run was priced in full today, whether or not that gave any charge. Jobs come in order.
  void saw(const SacctRow& run);

  // The line with `corrects` set to its month, and without what can change and be no correction.
  static Line key_of(Line line);
  bool is_absent(const Line& key) const;
  // They are dated at the end of the `checked` months. Time that belongs to no run is compared only
  // if `all_machines` were seen.
  LineSums lines(Interval checked, bool all_machines, const CreditReason& credit_reason) const;

 private:
  struct Seen {
    JobRef job;
    Name cluster;
    Time submit;
    Interval known;  // It reaches without end on each side that was not cut.
  };

  void add(const Line& line, const Amounts& amounts);

  Site& site_;
  LineSums differences_;
  std::vector<Seen> seen_;
  std::unordered_map<Line, Interval, LineHash> billed_days_;  // by run and month, from their starts
};

}  // namespace capacity::billing
