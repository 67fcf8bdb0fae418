#pragma once

#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "invoice/coverage.h"
#include "invoice/overlap.h"
#include "pricing/problems.h"

namespace capacity::invoice {

// The rows of some FOCUS exports. Only once all are read is it known which of the books they need,
// and which of them are repeats. Meanwhile they wait in an unnamed file.
class Exports {
 public:
  // `on_row` hears how many have been read.
  static Result<Exports> read(const std::vector<std::string>& files, std::optional<Interval> period,
                              billing::Problems& problems,
                              const std::function<void(std::int64_t)>& on_row);

  const std::map<BillingAccount, Coverage::Account>& accounts() const { return accounts_; }
  // Each charge once, however many files have it.
  Result<> each_row(const std::function<void(const Row&)>& visit) const;

 private:
  Result<> each_spooled(const std::function<void(std::size_t part, const Row&)>& visit) const;

  std::shared_ptr<std::FILE> spool_;
  std::size_t rows_ = 0;
  std::vector<bool> repeated_;  // empty for a single file
  std::map<BillingAccount, Coverage::Account> accounts_;
};

}  // namespace capacity::invoice
