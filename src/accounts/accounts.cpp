#include "accounts/accounts.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "accounts/cells.h"
#include "capacity/text.h"
#include "csv/table.h"

namespace capacity::billing {
namespace {

constexpr std::size_t kMostAccountRows = 100'000;
constexpr std::size_t kMostCostCodes = 100;

enum AccountColumn { kAccount, kName, kContact, kDepartment, kClass, kCostCode, kPercent };
constexpr std::array<CsvColumn, 7> kAccountColumns{{
    {"account", CsvColumn::Role::kKey, "slurm account"},
    {"name", CsvColumn::Role::kOptional, "account name|display name|full name"},
    {"contact", CsvColumn::Role::kOptional, "email|contact email"},
    {"department", CsvColumn::Role::kOptional, "dept|dept."},
    {"class", CsvColumn::Role::kOptional, "customer class|class of customer"},
    {"cost code", CsvColumn::Role::kOptional, "cost codes|cost centre|cost center"},
    {"percent", CsvColumn::Role::kOptional,
     "%|percentage|pct|share|split|percent %|percent (%)|share %|share (%)"},
}};

// A column whose name holds one of these may have been meant for one of ours.
constexpr std::array<std::pair<AccountColumn, std::string_view>, 6> kNearMisses{{
    {kName, "name"},
    {kContact, "conta|mail"},
    {kDepartment, "depar|dept"},
    {kClass, "clas|customer"},
    {kCostCode, "cost|fund|chartstring|chargecode|billingcode|budgetcode"},
    {kPercent, "perc|pct|%"},
}};

constexpr std::array<std::pair<AccountColumn, std::string Account::*>, 4> kDetails{{
    {kName, &Account::name},
    {kContact, &Account::contact},
    {kDepartment, &Account::department},
    {kClass, &Account::customer_class},
}};

Result<> check_other_columns(const CsvRow& header) {
  for (const auto& other : header.other_columns) {
    const auto plain = plain_name(other);
    for (const auto& [column, parts] : kNearMisses) {
      const auto holds = [&](std::string_view part) {
        return plain.find(part) != std::string::npos;
      };
      if (std::ranges::none_of(split(parts, '|'), holds)) continue;
      if (column == kCostCode && plain.find_first_of("123456789") == plain.size() - 1) {
        return fail("the column '{}' is not read; give each of an account's cost codes a row",
                    one_line(other, 40));
      }
      if (header.has(column)) continue;
      return fail(
          "the column '{0}' is not read, and there is none called '{1}'; rename it, or add an "
          "empty column '{1}'",
          one_line(other, 40), kAccountColumns.at(column).name);
    }
  }
  return {};
}

struct AccountRow {
  std::array<std::string, kAccountColumns.size()> cells;
  std::optional<std::int64_t> share;
};

Result<AccountRow> read_account_row(const CsvRow& row) {
  AccountRow read;
  for (std::size_t column = 0; column < read.cells.size(); ++column) {
    const auto reader = column == kAccount    ? read_slurm_name
                        : column == kCostCode ? read_code
                                              : read_text;
    auto text = reader(kAccountColumns.at(column).name, row.cells[column]);
    if (!text) return tl::unexpected(text.error());
    read.cells.at(column) = std::move(*text);
  }
  if (read.cells[kPercent].empty()) {
    if (read.cells[kCostCode].find('%') == std::string::npos) return read;
    return fail("cost code '{}' holds a percentage; give each code a row, with a column percent",
                one_line(read.cells[kCostCode], 40));
  }
  return read_share(read.cells[kPercent]).map([&](std::int64_t share) {
    read.share = share;
    return std::move(read);
  });
}

// Words, or a line of dashes or the like.
bool is_prose(std::string_view text) {
  const auto is_mark = [](unsigned char c) { return std::ispunct(c) != 0; };
  return contains(text, ' ') || (!text.empty() && std::ranges::all_of(text, is_mark));
}

// What an account's rows have said so far.
struct Draft {
  Account account;
  std::int64_t first_line = 0;
  std::int64_t shares = 0;              // in all
  std::int64_t line_with_no_share = 0;  // or 0
};

Result<> add_details(Draft& draft, const std::string& id, const AccountRow& row) {
  for (const auto& [column, member] : kDetails) {
    auto& known = draft.account.*member;
    const auto& cell = row.cells.at(column);
    if (known.empty()) known = cell;
    if (cell.empty() || lower(cell) == lower(known)) continue;
    return fail("account {} has the {} '{}' here, and '{}' above; leave only one", id,
                kAccountColumns.at(column).name, one_line(cell, 40), one_line(known, 40));
  }
  return {};
}

Result<> add_cost_code(Draft& draft, const std::string& id, const AccountRow& row,
                       std::int64_t line) {
  auto& codes = draft.account.cost_codes;
  const auto& code = row.cells[kCostCode];
  if (code.empty()) {
    // A column may have been filled down with 100 or 0.
    if (row.share.value_or(0) == 0 || (row.share == kWholeSplit && codes.empty())) return {};
    return fail("account {} has a percent here, but no cost code; add the code", id);
  }
  if (std::ranges::find(codes, code, &CostCode::code) != codes.end()) {
    return fail("account {} has the cost code '{}' twice; give it one row", id, one_line(code, 40));
  }
  if (codes.size() == kMostCostCodes)
    return fail("account {} has more than the limit of {} cost codes", id, kMostCostCodes);
  draft.shares += codes.emplace_back(CostCode{code, row.share.value_or(kWholeSplit)}).share;
  if (!row.share) draft.line_with_no_share = line;
  return {};
}

// An error begins with its line.
Result<Account> finish_account(const std::string& id, Draft draft) {
  auto& codes = draft.account.cost_codes;
  if (codes.empty()) return std::move(draft.account);
  if (codes.size() > 1 && draft.line_with_no_share != 0) {
    return fail("line {}: account {} has {} cost codes, so each needs its percent",
                draft.line_with_no_share, id, codes.size());
  }
  // Each share was read to a millionth of a per cent, so three exact thirds fall one short.
  const auto missing = kWholeSplit - draft.shares;
  if (std::abs(missing) >= std::ssize(codes)) {
    const bool are_fractions = std::abs(draft.shares - kWholeSplit / 100) <= kWholeSplit / 10'000;
    return fail("line {}: the percentages of account {} add up to {}; {}", draft.first_line, id,
                format_share(draft.shares),
                are_fractions ? "write 70 or 70% where it has 0.7" : "make them add up to 100");
  }
  std::ranges::max_element(codes, {}, &CostCode::share)->share += missing;
  std::erase_if(codes, [](const CostCode& code) { return code.share == 0; });
  return std::move(draft.account);
}

class AccountsReader {
 public:
  Result<> add(const CsvRow& cells) {
    if (++rows_ > kMostAccountRows)
      return fail("the file has more than the limit of {} rows", kMostAccountRows);
    const auto row = read_account_row(cells);
    if (!row) return tl::unexpected(row.error());
    const auto filled = std::ranges::count_if(row->cells, std::not_fn(&std::string::empty));
    const auto& id = row->cells[kAccount];
    const bool is_note = id.starts_with('#') || (filled == 1 && is_prose(id));
    if (filled == 0 || is_note) return {};
    if (id.empty() && !goes_on(*row)) return fail("it has no account; name it in every row");
    if (!id.empty()) last_ = id;
    auto& draft = drafts_.try_emplace(last_, Draft{.first_line = cells.line}).first->second;
    return add_details(draft, last_, *row).and_then([&] {
      return add_cost_code(draft, last_, *row, cells.line);
    });
  }

  Result<Accounts> finish() {
    Accounts accounts;
    std::map<std::string, std::string> departments;  // one spelling of each
    for (auto& [id, draft] : drafts_) {
      auto account = finish_account(id, std::move(draft));
      if (!account) return tl::unexpected(account.error());
      auto& department = account->department;
      department = departments.try_emplace(lower(department), department).first->second;
      accounts.emplace(id, std::move(*account));
    }
    return accounts;
  }

 private:
  // A merged cell is saved in its first row alone. The row can only be the last account's if that
  // account still lacks such a share.
  bool goes_on(const AccountRow& row) const {
    const auto above = drafts_.find(last_);
    return above != drafts_.end() && row.share && above->second.shares > 0 &&
           above->second.shares < kWholeSplit;
  }

  std::map<std::string, Draft> drafts_;
  std::string last_;
  std::size_t rows_ = 0;
};

}  // namespace

Result<Accounts> load_accounts(const std::filesystem::path& path) {
  AccountsReader reader;
  const auto read =
      read_csv_file(path, kAccountColumns, [&](const CsvRow& row) { return reader.add(row); },
                    {.check_header = check_other_columns});
  if (!read) return tl::unexpected(read.error());
  return reader.finish().map_error(
      [&](const std::string& error) { return fmt::format("{}, {}", path.string(), error); });
}

Classes classes_of(const Accounts& accounts) {
  Classes classes;
  for (const auto& [id, account] : accounts) {
    if (!account.customer_class.empty()) classes.emplace(id, lower(account.customer_class));
  }
  return classes;
}

}  // namespace capacity::billing
