#pragma once

#include <map>
#include <string>
#include <vector>

#include "pricing/credit.h"

namespace capacity::billing {

// Finds the jobs that would get back more than they are charged. An amount is checked when it is
// recorded, but the job's charge can fall later, with a lower rate or a node failure.
class Overpayments {
 public:
  Overpayments(const std::vector<Credit>& credits, const Names& names);

  void add(const Charge& charge) {
    if (!watched_.empty()) weigh(charge);
  }
  // A sentence for each. It judges only the jobs of which it has seen all that their credit did.
  std::vector<std::string> found(std::string_view currency) const;

 private:
  struct Watched {
    const Credit* credit = nullptr;
    Wide left = 0;
    Interval seen = kNoTime;
  };

  void weigh(const Charge& charge);

  const Names& names_;
  std::multimap<std::uint32_t, Watched> watched_;  // by id, since an array's tasks count together
};

}  // namespace capacity::billing
