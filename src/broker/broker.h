#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/messages.h"
#include "api/server.h"
#include "broker/slurm_line.h"
#include "broker/sources.h"
#include "broker/task_queue.h"
#include "ledger/ledger.h"
#include "reconcile/reconcile.h"

namespace capacity {

struct Answer {
  static constexpr int kHandedOn = 0;  // another thread will answer the call
  int status = 200;
  std::string body;
};

// A call that has been accepted and not yet answered.
struct Waiter {
  api::Call call;
  Clock::time_point deadline;
  bool needs_commit = true;         // false if it only reads
  bool needs_slurm = false;         // it waits for a reading of Slurm, unless Slurm is down
  bool is_question = false;         // anyone may ask it, so it comes after the nodes' calls
  std::optional<CheckIn> check_in;  // offered to every pass while it waits
  Task amend;                       // runs once, between a pass and its commit
  // Runs after each commit until it answers, which it must once `last` is true.
  std::function<std::optional<Answer>(bool last)> answer;
};

// What the loop and the routes share. Only the loop's thread touches it.
struct Broker {
  TaskQueue inbox;
  Config config;
  std::unique_ptr<Ledger> ledger;
  SlurmLine slurm{inbox};
  Sources sources{inbox};
  State state;
  Inputs inputs;              // of the last pass, and gathering for the next
  std::vector<Event> events;  // not yet committed
  std::string config_problem;
  std::string slurm_problem;
  std::string ledger_problem;
  std::string budget_problem;
  std::vector<BudgetStatus> budgets;
  Clock::time_point next_tally;
  std::vector<Waiter> waiters;
  // Worked out from `state` when the first waiter of a pass needs them.
  std::optional<Peers> peers;
  std::optional<api::HostsReply> hosts;
  Worker historian;  // reads long stretches of the ledger

  // Recurring windows' present or next occurrences, and the one-offs.
  std::vector<Window> windows(Time now) const;
};

// Runs until SIGTERM or SIGINT. It fails only if it cannot start.
Result<> run_broker(const std::filesystem::path& config_file);

}  // namespace capacity
