#pragma once

#include <optional>
#include <string>
#include <vector>

#include "accounts/accounts.h"
#include "pricing/credit.h"

namespace capacity::billing {

// What an account has paid in advance, and how one month changed it.
struct Balance {
  Money opening;
  Money paid_in;  // less what was withdrawn
  Money drawn;
  Money paid_in_all;    // in this month and all before it
  std::string reasons;  // of what was paid in

  Money closing() const { return opening + paid_in - drawn; }
  bool shows() const { return opening != Money{} || paid_in != Money{} || drawn != Money{}; }
};

// All of a statement but its lines.
struct StatementHead {
  std::string account;
  int number = 0;  // within its month; 0 in a draft
  Account details;
  Balance balance;
};

// What a closed month's lines were made under.
struct Closing {
  Month month;
  std::string time_zone;
  std::string currency;
  bool priced = false;
  bool with_clouds = false;  // it holds what the site paid
  Time closed;
  std::string closed_by;
  // Version 1 has nothing of what follows but the statements' accounts and numbers.
  int version = 2;
  int revision = 1;  // one more for each time that it was reopened
  std::string issuer;
  std::vector<std::string> issuer_address;
  std::vector<int> credits;               // the numbers of those that were in force, in order
  std::vector<StatementHead> statements;  // in order of account

  // Whether it has fixed its statements: their details, and a total that is the sum of theirs.
  bool has_statements() const { return version > 1; }
  // Whether it has kept what later changes are judged by: its rows, its credits and their reasons.
  bool has_evidence() const { return version > 1; }

  const StatementHead* statement_of(std::string_view account) const {
    const auto found = std::ranges::lower_bound(statements, account, {}, &StatementHead::account);
    return found != statements.end() && found->account == account ? &*found : nullptr;
  }
  // "2027-01-0003", or "2027-01-0003-R2" once the month has been reopened.
  std::string number_of(const StatementHead& statement) const {
    return fmt::format("{}-{:04}{}", format_month(month), statement.number,
                       revision > 1 ? fmt::format("-R{}", revision) : "");
  }
};

struct Reopening {
  Month month;
  int revision = 1;  // the one that was set aside
  Undoing undoing;
};

}  // namespace capacity::billing
