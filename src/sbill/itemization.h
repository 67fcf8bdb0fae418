#pragma once

#include <set>
#include <unordered_map>

#include "pricing/charge.h"
#include "sbill/sheet.h"

namespace capacity::billing {

// A bill as its payer reads it: quantity times rate for each thing, and then each credit, charge
// and correction with its reason. Refunded time stands in both parts.
class Itemization {
 public:
  void add(const Line& line, const Amounts& amounts);

  // Each row's amount is its last cell, in whole cents. `sum` is that of the rows.
  struct Part {
    Sheet sheet;
    Money sum;
  };
  Part usage(const Names& names) const;
  Part adjustments(const Names& names, bool with_accounts) const;

 private:
  struct Usage {
    Amounts amounts;
    Day first = Day::max();
    Day last = Day::min();
  };
  struct Adjustment {
    Wide cost = 0;
    Wide gpu_time = 0;
    std::set<JobRef> jobs;
  };

  static std::string describe_adjustment(const Line& key, const Adjustment& adjustment);

  std::unordered_map<Line, Usage, LineHash> usage_;
  std::unordered_map<Line, Adjustment, LineHash> adjustments_;
};

}  // namespace capacity::billing
