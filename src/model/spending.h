#pragma once

#include <map>
#include <string>

#include "capacity/money.h"

namespace capacity {

// The billing month so far, priced from the ledger by the rules that sbill uses.
struct Spending {
  Time until;
  std::map<std::string, Money> charged;  // by account
  Money paid;                            // to the clouds
};

}  // namespace capacity
