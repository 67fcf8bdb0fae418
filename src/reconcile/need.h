#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "reconcile/view.h"

namespace capacity::reconciling {

// Machines that are wanted now, and not yet serving.
struct Need {
  enum class Kind {
    kJobs,     // Jobs wait on `nodes`: one exclusive job, or all those on one node of a warm set.
    kMinimum,  // A warm set is short of the machines that it must keep, and `nodes` has one name.
    kWindow,   // `window` is short of machines.
    kStandby,  // The pool wants a free machine for the jobs that it expects.
    kNext,     // `ahead_of` runs or is being requeued, and will want these for its next run.
    kBid,      // `bidder` waits elsewhere, and comes here if these are ready first.
  };
  Kind kind;
  Purpose purpose;
  const Pool* pool = nullptr;
  Mode mode = Mode::kExclusive;
  int count = 1;
  Seconds limit{};  // How long the machines must be able to serve.
  // A job that can do with less has this, which is enough of machines that were ordered for it.
  std::optional<Seconds> least;
  Seconds keep{};  // How long the job's owner wants them kept after that.
  std::vector<std::string> sources;
  std::vector<std::string> nodes;
  std::vector<const Job*> jobs;
  const Window* window = nullptr;
  const Job* ahead_of = nullptr;
  const Job* bidder = nullptr;
  Money charge;                  // The most that the bidder would be charged.
  bool paced = false;            // A deadline has chosen `sources`, so their `wait` does not apply.
  Time last_call = Time::max();  // By then it must order, to be on time.
  // The zones to ask, best first, of the sources for which that is not the config's list.
  std::map<std::string, std::vector<std::string>> zones;

  Seconds least_limit() const { return least.value_or(limit); }
  bool for_jobs() const { return kind == Kind::kJobs; }
  bool for_window() const { return kind == Kind::kWindow; }
};

// The most urgent need comes first.
using Needs = std::vector<Need>;

// What must be left of its own machine's lease after a job's limit. A lease allows for the boot,
// and the seconds that it then takes to join come out of the margin.
Seconds margin_at_join(const Pool& pool);
// Whether its source, earmark and lease let the machine serve that need.
bool fits(const View& view, const Fleet& fleet, const Machine& machine, const Need& need);
// Whether there are some, and each could join now.
template <class Machines>
bool all_ready(const Machines& machines) {
  return !machines.empty() && std::ranges::all_of(machines, [](const Machine* machine) {
    return machine->state == Machine::State::kSpare && !machine->addresses.empty() &&
           !machine->health.bars_jobs();
  });
}
// Whether what the order will deliver can serve that need.
bool suits(const Order& order, const Need& need);

}  // namespace capacity::reconciling
