#pragma once

#include <iosfwd>
#include <map>
#include <string>
#include <vector>

#include "pricing/closing.h"
#include "sbill/itemization.h"
#include "sbill/tally.h"

// One account's part of a month.
namespace capacity::billing {

// What an account's lines of one month come to.
struct AccountMonth {
  void add(const Line& line, const Amounts& amounts);
  Money total() const { return to_cents(totals.cost); }

  Totals totals;
  Name department;
  bool had_gpus = false;  // apart from corrections
  Itemization items;
  std::map<Name, Totals> users;
  std::map<Kind, Amounts> avoidable;                     // idle, held and failed time
  std::map<std::pair<JobRef, Name>, Amounts> idle_jobs;  // with their users
};
using AccountMonths = std::map<std::string, AccountMonth>;

// Numbers a month's statements, and draws each total from its account's prepaid balance as far as
// that reaches. `before` are the last month's. An account that needs only its balance carried over
// gets the number 0.
std::vector<StatementHead> draw_up(Interval month, const AccountMonths& months,
                                   const std::vector<StatementHead>& before,
                                   const std::vector<Credit>& credits);
// Gives each what the accounts file says of it.
void fill_in_details(std::vector<StatementHead>& heads, const AccountMonths& months,
                     const Accounts& accounts, const Names& names);

// A month's statements, whether it is closed or not.
struct Issue {
  Closing closing;  // In a draft, this is what closing the month now would give.
  bool is_draft = false;
  Day date;
  AccountMonths months;

  std::string number_of(const StatementHead& head) const {
    return is_draft ? "DRAFT" : closing.number_of(head);
  }
  const AccountMonth& month_of(const StatementHead& head) const;
};

// One cost code's part of a statement.
struct Split {
  std::string code;
  std::string percent;
  Money amount;
  Money due;  // once the prepaid balance has paid its part
};
// An account with no cost codes has one, which is empty.
std::vector<Split> splits_of(const Issue& issue, const StatementHead& head);

// One page that needs no script or network.
void write_statement(std::ostream& out, const Issue& issue, const StatementHead& head,
                     const Names& names);
// A row of CSV for each statement and cost code.
void write_journal(std::ostream& out, const Issue& issue);
// "2027-01-vision.html". No two accounts share a name, and none leaves its folder.
std::string file_name_of(Month month, std::string_view account);

}  // namespace capacity::billing
