#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/cluster.h"
#include "model/state.h"

// The ledger as each caller may see it.
namespace capacity {

struct Viewer {
  Uid uid;
  std::string user;
  bool admin = false;
  bool sees_all_jobs = false;            // as Slurm's PrivateData decides
  std::vector<std::string> coordinates;  // accounts

  bool may_see(Uid owner, const std::string& account) const;
};

// The name of the one budget that jobs share if they name no account, or one that is made up.
inline constexpr std::string_view kNoAccount = "(none)";
// The budget that an account's charges count against: its own, or that one.
std::string budget_name(const Config& config, const Cluster& cluster, const std::string& account);

// `job` is as Slurm lists it and `run` is its latest; one of them may be null.
Explanation explain(const Config& config, const State& state, const Job* job, const Run* run,
                    Time now);

// One line on all the tasks of an array, or all the components of a job, that Slurm lists.
std::string sum_up_family(const Config& config, const State& state, const Cluster& cluster,
                          JobId family, Time now);

Status status_of(const Config& config, const State& state, const std::vector<Window>& windows,
                 const Viewer& viewer, Time now);

// Leaves out other people's runs where Slurm hides them, and the site's prices unless for an admin.
Books books_for(const Viewer& viewer, const std::vector<Run>& runs, std::vector<Stint> stints);

// The reason of a component that is kept waiting only by the rest of its job.
constexpr std::string_view kForSiblings = "for the machines of its other components";

// Whether a job's gate has nothing left to wait for.
bool gate_may_open(const State& state, const Cluster& cluster, JobId job, int restarts);
// Completes "waiting ...". Empty if nothing is known yet.
std::string wait_reason(const State& state, const Job& job);

std::string_view state_name(Order::State state);
std::string_view state_name(Machine::State state);

}  // namespace capacity
