#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capacity/money.h"

namespace capacity {

struct Cost {
  std::map<std::string, Money> charged;  // By account, or by budget.
  Money paid;                            // To the clouds.

  Cost& operator+=(const Cost& more) {
    for (const auto& [account, amount] : more.charged) charged[account] += amount;
    paid += more.paid;
    return *this;
  }
};

// The billing month up to a moment, priced from the ledger by the rules that sbill uses.
struct Tally {
  Time until;
  Cost cost;
};

// What budgets count besides the last tally. None of it is stored.
struct Outlook {
  // A run or a stint that is over, and may be newer than the last tally.
  struct Past {
    std::string account;
    Money charged_per_hour;
    Money paid_per_hour;
    Time from;
    Time to;
  };
  std::vector<Past> untallied;
  // By budget, as of the last sweep and the orders since then.
  Cost spent;
  std::optional<Cost> committed;
};

}  // namespace capacity
