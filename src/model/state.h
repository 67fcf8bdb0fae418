#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/fleet.h"
#include "model/health.h"
#include "model/jobs.h"
#include "model/sourcing.h"
#include "model/spending.h"
#include "model/window.h"

// The live part of the ledger, which is all that one pass hands to the next.
namespace capacity {

struct NodeMemory {
  std::optional<Time> dead;  // Since when its machine has been unable to serve it.
  std::string admin_drain;   // The reason to put back, since powering down clears a drain.
  bool unlisted = false;     // Forcing it down has taken it off Slurm's list for backfill.
  bool miscounted = false;   // Slurm still counts a job that handed it back, or lost it.
  bool blocked = false;      // For that reason, Slurm will put no more jobs on it.

  bool operator==(const NodeMemory&) const = default;
};

struct Nodes {
  Table<std::string, NodeMemory> memory;
  std::map<std::string, Time> renewed;  // When each ResumeTimeout last restarted. It is not stored.
};

// An admin's stop to new orders.
struct Pause {
  std::string by;
  Time since;
  bool cancels_orders = false;  // Otherwise those already placed keep their place, and may deliver.
  std::string reason;

  bool operator==(const Pause&) const = default;
};

// By pool. A pause of all pools has the empty name.
using Pauses = Table<std::string, Pause>;
// The alerts that have been raised, and until when each is not repeated.
using Alerts = Table<std::string, Time>;

struct State {
  Fleet fleet;
  Jobs jobs;
  Sourcing sourcing;
  Nodes nodes;
  Table<std::string, Window> windows;  // Only the one-off windows; the config has the others.
  Pauses paused;
  Alerts alerts;
  Health health;
  Outlook outlook;
  // Since when Slurm's list has lacked a job that it should have. This is not stored.
  std::optional<Time> jobs_missing;

  // Calls `visit(name, table)` for each stored table that neither Fleet nor Runs owns.
  template <class Self, class Visit>
  static void for_each_plain_table(Self& state, Visit visit) {
    visit("job", state.jobs.memory);
    visit("spent", state.jobs.spent);
    visit("search", state.sourcing.searches);
    visit("source", state.sourcing.sources);
    visit("warm-peak", state.sourcing.warm_peaks);
    visit("node", state.nodes.memory);
    visit("window", state.windows);
    visit("pause", state.paused);
    visit("alert", state.alerts);
    visit("pool-health", state.health.pools);
    visit("site-fault", state.health.site_nodes);
  }

  // Forgets which rows have changed, once they have been stored.
  void settle() {
    fleet.settle();
    jobs.runs.settle();
    for_each_plain_table(*this, [](const char*, auto& table) { table.settle(); });
  }
};

}  // namespace capacity
