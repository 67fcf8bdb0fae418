#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "invoice/row.h"

namespace capacity::invoice {

// Stretches of time in order, of which no two touch.
using Periods = std::vector<Interval>;

Periods united(std::vector<Interval> stretches);
bool holds(const Periods& periods, Time time);
// From the first to the last. It is empty if there are none.
Interval span_of(const Periods& periods);

// A provider's name and a BillingAccountId.
using BillingAccount = std::pair<std::string, std::string>;

// The time that the exports cover, and the time that is compared with the books.
class Coverage {
 public:
  explicit Coverage(std::optional<Interval> asked) : asked_(asked.value_or(billing::kAllTime)) {}

  void add(std::size_t file, const Row& row);

  struct Account {
    Periods covered;
    Interval selected;  // A row that starts outside it is left out.
    Periods compared;   // what is covered of that, or all of it if both its ends were given
  };
  std::map<BillingAccount, Account> accounts() const;

 private:
  // One file's usage in one billing period. Between its first row and its last, none is missing.
  struct Part {
    Interval by_short_rows = billing::kNoTime;
    Interval by_all_rows = billing::kNoTime;
  };
  struct Seen {
    std::map<std::pair<std::size_t, Time>, Part> parts;
    Interval selected;
  };

  Interval asked_;
  std::map<BillingAccount, Seen> seen_;
};

}  // namespace capacity::invoice
