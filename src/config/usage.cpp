#include "capacity/text.h"
#include "config/sections.h"

namespace capacity {
void read_usage(TableReader& table, UsageConfig& usage) {
  table.read_or_never("idle_warn", usage.idle_warn, 1s);
  table.read_or_never("idle_cancel", usage.idle_cancel, 1s);
  table.read("idle_grace", usage.idle_grace, 1s);
  table.read("exempt_accounts", usage.exempt_accounts);
  for (auto& account : usage.exempt_accounts) account = lower(account);  // as Slurm keeps them
  if (usage.idle_cancel && (!usage.idle_warn || *usage.idle_warn > *usage.idle_cancel)) {
    table.refuse("idle_cancel", "a job is warned first, so idle_warn must be no longer than this");
  }
}

void read_budget(TableReader& table, BudgetConfig& budget) {
  table.read("site", budget.site);
  table.read("per_account", budget.per_account);
  table.named_tables("account", [&](TableReader& account) {
    account.require({"monthly"});
    const auto [entry, is_new] = budget.accounts.try_emplace(lower(account.name()));
    account.read("monthly", entry->second);
    if (!is_new) account.refuse("", "another table names this account; Slurm ignores letter case");
  });
}

}  // namespace capacity
