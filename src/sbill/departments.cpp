#include "sbill/departments.h"

#include "capacity/text.h"

namespace capacity::billing {

Name DepartmentFinder::of(const Line& line) {
  if (line.account == Name{}) return {};
  const auto [entry, is_new] = known_.try_emplace({line.cluster, line.account});
  if (is_new) {
    entry->second =
        site_.names.of(look_up(lower(site_.names[line.cluster]), lower(site_.names[line.account])));
  }
  return entry->second;
}

std::string DepartmentFinder::look_up(const std::string& cluster, const std::string& account) {
  if (site_.accounts) {
    const auto found = site_.accounts->find(account);
    if (found != site_.accounts->end() && !found->second.department.empty())
      return found->second.department;
  }
  if (!tree_) tree_ = read_tree();
  if (const auto found = tree_->find({cluster, account}); found != tree_->end())
    return found->second;
  const auto found = std::ranges::find_if(*tree_, [&](const auto& entry) {
    return entry.first.second == account && (cluster.empty() || entry.first.first.empty());
  });
  return found == tree_->end() ? "" : found->second;
}

Departments DepartmentFinder::read_tree() {
  const auto& options = site_.options;
  const bool file_has_some =
      site_.accounts && std::ranges::any_of(*site_.accounts, [](auto& entry) {
        return !entry.second.department.empty();
      });
  const bool is_needed = !options.account_tree.empty() || (required_ && !file_has_some);
  // An export may be of another site than the one whose Slurm is here.
  if (!is_needed && !options.inputs.empty()) return {};
  auto tree =
      options.account_tree.empty() ? ask_account_tree() : load_account_tree(options.account_tree);
  if (tree) return std::move(*tree);
  if (!is_needed) return {};
  const auto message =
      fmt::format("Slurm's account tree cannot give the departments: {}{}", tree.error(),
                  options.account_tree.empty()
                      ? "; give them in the accounts file, or name a saved tree with --account-tree"
                      : "");
  site_.problems.error("failures", message);
  return {};
}

}  // namespace capacity::billing
