#pragma once

#include <optional>
#include <vector>

#include "pricing/archive.h"
#include "sbill/corrections.h"
#include "sbill/site.h"

namespace capacity::billing {

// The part that closed months play in one bill: their lines stand as they were frozen, and what
// has changed since is added to the first open month.
class ClosedMonths {
 public:
  // With no `period`, nothing is taken from closed months.
  static Result<ClosedMonths> find(Site& site, const Archive& archive,
                                   std::optional<Interval> period);

  // What must be priced afresh for a bill of `period`.
  Interval to_price(Interval period) const;
  // The part of that time that remains when closed months are taken off its ends.
  Interval open_part(Interval when) const;
  // Hands over the frozen lines in the period, and gives the closings that they are from.
  Result<std::vector<Closing>> replay(const Archive::LineSink& sink);
  // Takes a fresh charge if it falls in a closed month.
  bool intercept(const Charge& charge);
  void saw(const SacctRow& run);
  LineSums corrections(bool all_machines) const;
  bool matter() const { return !months_.empty(); }

 private:
  ClosedMonths(Site& site, const Archive& archive) : site_(site), archive_(archive) {}

  Site& site_;
  const Archive& archive_;
  Interval period_;
  std::vector<Month> months_;  // those in the period, and those checked for changes
  Interval closed_ = kNoTime;
  Interval checked_ = kNoTime;
  Corrections corrections_;
};

}  // namespace capacity::billing
