#pragma once

#include <string>
#include <vector>

#include "capacity/result.h"
#include "model/cluster.h"
#include "model/status.h"

// Whose budgets a caller sees.
namespace capacity {

struct BudgetView {
  std::vector<BudgetStatus> rows;
  std::vector<std::string> notes;  // These say what the rows do not.
};

// `counted` are the rows of the last sweep. An account that has none there has spent nothing.
BudgetView budgets_of_viewer(const Config& config, const std::vector<BudgetStatus>& counted,
                             const Cluster& cluster, const Viewer& viewer);
// It fails for an account that the viewer cannot charge.
Result<BudgetView> budget_of_account(const Config& config, const std::vector<BudgetStatus>& counted,
                                     const Cluster& cluster, const Viewer& viewer,
                                     const std::string& account);

}  // namespace capacity
