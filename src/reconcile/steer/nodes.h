#pragma once

#include <string>

#include "reconcile/effects.h"
#include "reconcile/need.h"
#include "reconcile/scope.h"

// Keeps Slurm's view of our nodes in step with the machines.
namespace capacity::reconciling {

// Undoes our drain of each idle node that had got a job, or powered down, by the time Slurm heard.
// A machine that was only given up as idle then stays in service.
void lift_late_drains(const Scope& scope, Fleet& fleet, Effects& out);
// Gives each node that waits a harmless address, and notes since when it has waited.
void address_waiting_nodes(const View& view, const Scope& scope, const Fleet& fleet, Nodes& nodes,
                           Effects& out);
// Keeps the needs' nodes waiting, powers down those that nothing wants or whose machine is dead,
// and mends what that leaves behind in Slurm.
void tend_nodes(const View& view, const Scope& scope, const Needs& needs, const Fleet& fleet,
                Jobs& jobs, Nodes& nodes, Effects& out);
// Whether it is time to restart the ResumeTimeout of a node that is powering up.
bool renewal_due(const View& view, const Nodes& nodes, const std::string& node);

}  // namespace capacity::reconciling
