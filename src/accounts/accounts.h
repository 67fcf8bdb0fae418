#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "capacity/config.h"

// What a billing office knows of Slurm's accounts.
namespace capacity::billing {

// A hundred per cent.
constexpr std::int64_t kWholeSplit = 100'000'000;

struct CostCode {
  std::string code;
  std::int64_t share = kWholeSplit;  // in millionths of a per cent

  bool operator==(const CostCode&) const = default;
};

// Any of these can be empty.
struct Account {
  std::string name;
  std::string contact;
  std::string department;
  std::string customer_class;        // as the file spells it
  std::vector<CostCode> cost_codes;  // in the file's order; their shares add up to kWholeSplit

  bool operator==(const Account&) const = default;
};

// By Slurm's name for the account, in lower case.
using Accounts = std::map<std::string, Account, std::less<>>;

// Reads the accounts file. An error names the file, the line and the fix.
Result<Accounts> load_accounts(const std::filesystem::path& path);
Classes classes_of(const Accounts& accounts);

// One part for each code, in whole cents. They add up to `amount`, rounded as format_cents does.
// Odd cents go to the largest remainders, and among equal ones to the first. A refund is split as
// its charge was.
std::vector<Money> split_amount(Money amount, const std::vector<CostCode>& codes);

// The department that Slurm's tree gives each account, by cluster and account: its parent, or
// itself if that is root. All names are in lower case.
using Departments = std::map<std::pair<std::string, std::string>, std::string>;
// Runs sacctmgr.
Result<Departments> ask_account_tree();
// Reads what `sacctmgr -P show assoc format=Cluster,Account,ParentName` printed. With no column
// Cluster, that name is empty.
Result<Departments> load_account_tree(const std::filesystem::path& path);

}  // namespace capacity::billing
