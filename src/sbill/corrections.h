#pragma once

#include <unordered_set>

#include "sbill/tally.h"

namespace capacity::billing {

// Compares closed months as they were billed with what they would be billed today.
//
// A run that is absent today, because it was purged or is in another file, is no correction.
class Corrections {
 public:
  // A line of a closed month, or an earlier correction to one.
  void add_billed(const Line& line, const Amounts& amounts);
  void add_current(const Line& line, const Amounts& amounts);
  // The run was priced in full today, whether or not that gave any charge.
  void saw(const SacctRow& run);

  // Dated `day`. Time that belongs to no run is compared only if `all_machines` were seen.
  LineSums lines(Day day, bool all_machines) const;

 private:
  void add(Line line, const Amounts& amounts);

  LineSums differences_;
  std::unordered_set<Line, LineHash> seen_;
};

}  // namespace capacity::billing
