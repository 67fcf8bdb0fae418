#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/cluster.h"
#include "model/spending.h"
#include "model/state.h"

namespace capacity {

// One round of a source's provider.
struct CloudReport {
  std::string source;
  std::vector<OrderSpec> asked;
  tl::expected<Observation, CloudError> seen;
  std::vector<Step> steps;
  // The rights for releasing that the cloud says we lack. None unless it was asked, and answered.
  std::optional<std::vector<std::string>> lacks;
};

// A machine's node service has called. api::Boot and api::Join explain the members.
struct CheckIn {
  MachineId machine;
  int gpus = 0;
  std::string fault;
  bool ready = true;  // it asks to join
  std::string said;
  JobId failed_job;
  std::uint32_t hosts_id = 0;
  bool configless = false;
};

struct Inputs {
  Time now;
  Time up_since;                     // machines could not check in before this
  std::string key_prefix;            // random, and new at each start of the broker
  const Cluster* cluster = nullptr;  // null if Slurm could not be read
  bool ledger_stuck = false;         // the last commit failed, so machines are not told their nodes
  std::vector<Window> windows;       // each one's present or next occurrence
  std::vector<CloudReport> reports;
  std::vector<CheckIn> check_ins;
  std::map<JobId, Tag> tags;         // the copies that gates have forwarded
  std::map<JobId, bool> clients;     // whether a gate has just found its srun or salloc listening
  std::optional<Spending> spending;  // a recent tally, without which a budget allows no order
};

struct Plan {
  State state;  // commit it before acting on anything else here
  std::vector<SlurmAction> actions;
  std::vector<Stint> closed_stints;
  std::vector<Event> events;
  std::vector<BudgetStatus> budgets;
  bool watch_closely = false;  // a machine is joining, and only reading Slurm shows when it has
  Time due = Time::max();      // a free machine may be given back then, with no other news
};

// One pass of the broker.
Plan reconcile(const Config& config, State state, const Inputs& inputs);

// What each source's provider is to work on, by source.
std::map<std::string, std::vector<OrderSpec>> cloud_work(const State& state);

}  // namespace capacity
