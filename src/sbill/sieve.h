#pragma once

#include <vector>

#include "sbill/bill.h"
#include "sbill/departments.h"

namespace capacity::billing {

// Passes on the lines that were asked for, with their departments.
class Sieve {
 public:
  Sieve(Site& site, const Request& request, const Listener& listener);

  // For what is priced afresh.
  Listener listener();
  // For any line, also one of a closed month.
  void pass(const Charge& charge);

  bool found() const { return found_; }
  // Those of the lines that were priced afresh.
  std::vector<Name> accounts() const;

 private:
  bool wants(const Line& line) const;

  Site& site_;
  const Request& request_;
  const Listener& listener_;
  DepartmentFinder departments_;
  std::vector<char> is_account_;  // by Name
  bool found_ = false;
};

}  // namespace capacity::billing
