#pragma once

#include <string>
#include <vector>

#include "reconcile/effects.h"
#include "reconcile/need.h"
#include "reconcile/scope.h"

// Keeps each warm set between its minimum and what its jobs use.
namespace capacity::reconciling {

// Asks for each member's fence, powers down the members that have idled or are due to go, and adds
// a need for each machine that a set is short of. Of `sourcing`, it changes only the sets' peaks.
void plan_warm_sets(const View& view, const Scope& scope, const Fleet& fleet, Sourcing& sourcing,
                    Needs& needs, Effects& out);

// The machines that serve the set's nodes.
std::vector<const Machine*> members(const Fleet& fleet, const Pool& pool, Mode mode);
// Whether a member takes jobs, and is not yet due for replacement.
bool is_fresh(const View& view, const Fleet& fleet, const Effects& out, const Machine& machine,
              const WarmSet& set);
// Whether the machine's set keeps its minimum if it gives up `count` machines for use in `mode`.
bool warm_set_can_give(const View& view, const Fleet& fleet, const Sourcing& sourcing,
                       const Effects& out, const Machine& machine, Mode mode, int count);
// Powers down up to `count` idle members, to make room in the pool for a need that they cannot
// serve.
void give_up_idle_machines(const View& view, const Fleet& fleet, const Sourcing& sourcing,
                           const Need& need, int count, Effects& out);
// The reservation that keeps a job off the node if it would outlast the machine's lease.
Reservation fence_for(const View& view, const Machine& machine, const std::string& node);

}  // namespace capacity::reconciling
