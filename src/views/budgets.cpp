#include "views/budgets.h"

#include <algorithm>

#include "capacity/text.h"
#include "model/charges.h"
#include "model/wait.h"

namespace capacity {
namespace {

// Unless it enforces associations, Slurm records any account for a user who has none.
bool may_name_any_account(const SlurmSetup& slurm, const Viewer& viewer) {
  return !slurm.enforces_associations && !slurm.associations.contains(viewer.uid);
}

std::set<std::string> accounts_of(const Cluster& cluster, const Viewer& viewer) {
  std::set<std::string> accounts(viewer.coordinates.begin(), viewer.coordinates.end());
  const auto& associations = cluster.setup.associations;
  if (const auto own = associations.find(viewer.uid); own != associations.end())
    accounts.insert(own->second.begin(), own->second.end());
  for (const auto& [id, job] : cluster.jobs) {
    if (job.uid == viewer.uid) accounts.insert(job.account);
  }
  if (may_name_any_account(cluster.setup, viewer)) accounts.insert("");
  return accounts;
}

BudgetView view_of_budgets(const Config& config, const std::vector<BudgetStatus>& counted,
                           const std::set<std::string>& names) {
  BudgetView view;
  std::vector<std::string> unlimited;
  for (const auto& name : names) {
    const auto known = std::ranges::find(counted, name, &BudgetStatus::account);
    if (known == counted.end() && !config.budget.per_account) {
      if (name != kNoAccount) unlimited.push_back(name);
      continue;
    }
    auto& row = view.rows.emplace_back(
        known != counted.end() ? *known
                               : BudgetStatus{name, config.budget.per_account.value_or(Money{})});
    row.left = std::max(row.limit - row.spent - row.committed, Money{});
    if (name == kNoAccount)
      view.notes.emplace_back("(none) is shared by all jobs that have no account in Slurm.");
  }
  if (!unlimited.empty()) {
    view.notes.push_back(fmt::format("No budget limits the account{} {}.",
                                     unlimited.size() == 1 ? "" : "s", join(unlimited, ", ")));
  } else if (view.rows.empty()) {
    view.notes.emplace_back(config.budget.any() ? "No account's budget applies to you."
                                                : "This site sets no budgets.");
  }
  return view;
}

}  // namespace

BudgetView budgets_of_viewer(const Config& config, const std::vector<BudgetStatus>& counted,
                             const Cluster& cluster, const Viewer& viewer) {
  if (!config.budget.any()) return view_of_budgets(config, {}, {});
  std::set<std::string> names;
  for (const auto& account : accounts_of(cluster, viewer))
    names.insert(budget_name(config, cluster.setup, account));
  for (const auto& row : counted) {
    if (viewer.admin) names.insert(row.account);
  }
  auto view = view_of_budgets(config, counted, names);
  if (!viewer.admin && may_name_any_account(cluster.setup, viewer))
    view.notes.emplace_back("Your jobs may name any account; --account shows its budget.");
  return view;
}

Result<BudgetView> budget_of_account(const Config& config, const std::vector<BudgetStatus>& counted,
                                     const Cluster& cluster, const Viewer& viewer,
                                     const std::string& account) {
  if (!config.budget.any()) return view_of_budgets(config, {}, {});
  if (!viewer.admin && !may_name_any_account(cluster.setup, viewer) &&
      !accounts_of(cluster, viewer).contains(account)) {
    return fail("'{}' is not one of your accounts; `scapacity budget` shows those",
                one_line(account, 64));
  }
  const auto name = budget_name(config, cluster.setup, account);
  auto view = view_of_budgets(config, counted, {name});
  if (name != account)
    view.notes.push_back(fmt::format("Slurm has no account '{}'.", one_line(account, 64)));
  return view;
}

}  // namespace capacity
