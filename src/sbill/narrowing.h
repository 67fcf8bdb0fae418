#pragma once

#include <string>
#include <vector>

#include "pricing/charge.h"

namespace capacity::billing {

// Whose part of a bill is wanted. An empty list allows all. Letter case does not count.
struct Narrowing {
  std::vector<std::string> accounts;
  std::vector<std::string> users;
  std::vector<std::string> clusters;

  // Each is a list with commas between.
  static Narrowing from(std::string_view accounts, std::string_view users,
                        std::string_view clusters);

  bool any() const { return !accounts.empty() || !users.empty() || !clusters.empty(); }
  bool allows_account(std::string_view account) const;
  bool allows(const Line& line, const Names& names) const;
  // "account vision, user u1"
  std::string describe() const;
};

}  // namespace capacity::billing
