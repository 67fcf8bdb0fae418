#include "capacity/text.h"
#include "scapacity/colour.h"
#include "scapacity/command.h"
#include "scapacity/table.h"

namespace capacity::cli {
namespace {

struct StatusOptions {
  std::string pool;
  bool json = false;
};

std::string until(Time from, Time to) { return format_duration(std::max(to - from, 0s)); }

Table pool_table(const Status& status) {
  Table table({"POOL", "MACHINES", "MAX", "JOBS_WAITING"});
  for (const auto& pool : status.pools) {
    table.add({pool.name, std::to_string(pool.machines), std::to_string(pool.max_machines),
               std::to_string(pool.jobs_waiting)});
  }
  return table;
}

Table source_table(const Status& status) {
  Table table({"SOURCE", "POOL", "STATE"});
  for (const auto& source : status.sources) {
    table.add({source.name, source.pool, source.problem.empty() ? "ok" : source.problem});
  }
  return table;
}

Table order_table(const Status& status) {
  Table table({"ORDER", "SOURCE", "ZONE", "STATE", "MACHINES", "LEASE", "AGE", "FOR", "REASON"});
  for (const auto& order : status.orders) {
    table.add({order.key.value, order.source, order.zone, order.state,
               std::to_string(order.machines), format_duration(order.lease),
               until(order.created, status.now), order.purpose, order.reason});
  }
  return table;
}

Table machine_table(const Status& status) {
  Table table({"MACHINE", "POOL", "SOURCE", "STATE", "ADDRESS", "NODE", "LEASE_LEFT", "FOR"});
  for (const auto& machine : status.machines) {
    table.add({machine.name, machine.pool, machine.source, machine.state, machine.address,
               machine.node, until(status.now, machine.lease_end), machine.purpose});
  }
  return table;
}

Table idle_table(const Status& status, const std::string& currency) {
  Table table({"IDLE_JOB", "USER", "ACCOUNT", "IDLE_GPUS", "FOR", "PER_HOUR", "CANCEL_AT"});
  for (const auto& job : status.idle) {
    table.add({job.job, job.user, job.account, fmt::format("{}/{}", job.idle_gpus, job.gpus),
               until(job.since, status.now),
               job.per_hour ? format_money(*job.per_hour, currency) : "",
               job.cancel_at ? local_time(*job.cancel_at) : ""});
  }
  return table;
}

Result<> show_status(const Config& config, const StatusOptions& options) {
  return show_reply(config, api::GetStatus{options.pool}, options.json, [&](const Status& status) {
    // A cloud machine's own config has no currency, and an older broker sends none.
    const auto& currency = status.currency.empty() ? config.currency : status.currency;
    for (const auto& problem : status.problems) {
      fmt::print("{} {}\n", coloured("Problem:", Colour::kRed), one_line(problem, 1000));
    }
    for (const auto& pool : status.pools) {
      if (pool.paused.empty()) continue;
      fmt::print("{} pool {}, {}{}{}\n", coloured("Paused:", Colour::kYellow), pool.name,
                 one_line(pool.paused), pool.pause_reason.empty() ? "" : ": ",
                 one_line(pool.pause_reason, 1000));
    }
    fmt::print("{}", pool_table(status).text());
    for (const auto& table :
         {source_table(status), order_table(status), machine_table(status), window_table(status),
          idle_table(status, currency), budget_table(status.budgets, currency)}) {
      if (!table.empty()) fmt::print("\n{}", table.text());
    }
  });
}

}  // namespace

Table window_table(const Status& status) {
  Table table({"WINDOW", "POOL", "FROM", "TO", "HELD", "ACCOUNTS", "PROMISE"});
  for (const auto& window : status.windows) {
    table.add({window.name, window.pool, local_time(window.from), local_time(window.to),
               fmt::format("{}/{}", window.held, window.machines), join(window.accounts, ","),
               window.guaranteed ? "guaranteed" : "best effort"});
  }
  return table;
}

void add_status(CLI::App& app) {
  auto [command, options] =
      add_command(app, "status", "Show pools, orders, machines, idle jobs and budgets",
                  "scapacity status a100", show_status, Reads::kContacts);
  command.add_option("pool", options.pool, "Show only this pool");
  add_json_flag(command, options.json);
}

}  // namespace capacity::cli
