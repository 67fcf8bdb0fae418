#include "capacity/text.h"
#include "scapacity/command.h"

namespace capacity::cli {
namespace {

struct BudgetOptions {
  api::GetBudgets request;
  bool json = false;
};

Result<> show_budgets(const Config& config, const BudgetOptions& options) {
  return show_reply(config, options.request, options.json, [](const api::BudgetsReply& reply) {
    if (!reply.budgets.empty())
      fmt::print("{}", budget_table(reply.budgets, reply.currency).text());
    for (const auto& note : reply.notes) fmt::print("{}\n", one_line(note, 1000));
  });
}

}  // namespace

Table budget_table(const std::vector<BudgetStatus>& budgets, const std::string& currency) {
  Table table({"BUDGET", "MONTHLY", "SPENT", "COMMITTED", "LEFT"});
  for (const auto& budget : budgets) {
    // An older broker does not send what is left.
    const auto left = std::max(budget.limit - budget.spent - budget.committed, Money{});
    table.add({budget.account.empty() ? "(site)" : budget.account,
               format_money(budget.limit, currency), format_money(budget.spent, currency),
               format_money(budget.committed, currency), format_money(left, currency)});
  }
  return table;
}

void add_budget(CLI::App& app) {
  auto [command, options] =
      add_command(app, "budget", "Show what is left of your accounts' budgets this month",
                  "scapacity budget --account vision", show_budgets, Reads::kContacts);
  command.add_option("-A,--account", options.request.account, "Show only this account's")
      ->type_name("NAME");
  add_json_flag(command, options.json);
}

}  // namespace capacity::cli
