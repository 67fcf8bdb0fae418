#include <algorithm>
#include <array>

#include "accounts/accounts.h"
#include "accounts/cells.h"
#include "capacity/text.h"
#include "csv/table.h"
#include "system/process.h"

namespace capacity::billing {
namespace {

constexpr std::size_t kMostTreeAccounts = 1'000'000;
constexpr std::string_view kTreeFormat = "format=Cluster,Account,ParentName";

constexpr std::array<CsvColumn, 3> kTreeColumns{{
    {"Cluster", CsvColumn::Role::kOptional},
    {"Account", CsvColumn::Role::kKey},
    {"ParentName", CsvColumn::Role::kRequired, "Par Name|Parent"},
}};

Result<> add_association(Departments& departments, const CsvRow& row) {
  if (!row.complete) return fail("it has fewer columns than the header");
  std::array<std::string, kTreeColumns.size()> names;
  for (std::size_t column = 0; column < names.size(); ++column) {
    auto name = read_slurm_name(kTreeColumns.at(column).name, row.cells[column]);
    if (!name) return tl::unexpected(name.error());
    names.at(column) = std::move(*name);
  }
  const auto& [cluster, account, parent] = names;
  if (account.empty() && !parent.empty()) return fail("it has no Account");
  // A user's association has no parent, and says nothing of the tree.
  if (parent.empty() && account != "root") return {};
  const auto& department = parent.empty() || parent == "root" ? account : parent;
  const auto& known = departments.try_emplace({cluster, account}, department).first->second;
  if (known != department) return fail("account {} has a second parent, {}", account, parent);
  if (departments.size() <= kMostTreeAccounts) return {};
  return fail("it has more than the limit of {} accounts", kMostTreeAccounts);
}

}  // namespace

Result<Departments> ask_account_tree() {
  // An account that was deleted since can still have jobs in the period.
  auto ran =
      run_program({"sacctmgr", "-P", "show", "assoc", "withdeleted", std::string(kTreeFormat)},
                  {.timeout = 1min});
  if (!ran) return fail("cannot read Slurm's account tree: {}", ran.error());
  if (ran->status != 0) {
    return fail("cannot read Slurm's account tree, since sacctmgr failed: {}",
                one_line(trim(ran->errors)));
  }
  Departments departments;
  const auto add = [&](const CsvRow& row) { return add_association(departments, row); };
  return read_csv({"sacctmgr's output", std::move(ran->output)}, kTreeColumns, add).map([&] {
    return std::move(departments);
  });
}

Result<Departments> load_account_tree(const std::filesystem::path& path) {
  Departments departments;
  const auto add = [&](const CsvRow& row) { return add_association(departments, row); };
  auto read = read_csv_file(path, kTreeColumns, add);
  const auto is_root = [](const auto& entry) { return entry.first.second == "root"; };
  if (read && std::ranges::all_of(departments, is_root))
    read = fail("{} gives no account a parent", path.string());
  if (read) return departments;
  return fail("{}; make the file with sacctmgr -P show assoc {}", read.error(), kTreeFormat);
}

}  // namespace capacity::billing
