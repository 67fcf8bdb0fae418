#pragma once

#include "api/messages.h"
#include "model/state.h"

// The ledger's rows. Members may be added; none may be renamed or change its meaning.
namespace capacity {

NLOHMANN_JSON_SERIALIZE_ENUM(Order::State, {{Order::State::kIntended, "intended"},
                                            {Order::State::kPlaced, "placed"},
                                            {Order::State::kQueued, "queued"},
                                            {Order::State::kGranted, "granted"},
                                            {Order::State::kServing, "serving"},
                                            {Order::State::kReleasing, "releasing"},
                                            {Order::State::kGone, "gone"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Machine::State, {{Machine::State::kBooting, "booting"},
                                              {Machine::State::kSpare, "spare"},
                                              {Machine::State::kServing, "serving"},
                                              {Machine::State::kReleasing, "releasing"},
                                              {Machine::State::kGone, "gone"}})
CAPACITY_JSON(Order, key, purpose, pool, source, zone, count, lease, needed, created, withdrawn,
              state, progress, reason, expected, orphaned)
CAPACITY_JSON(Earmark, window, uid, user, account, after, from, until)
CAPACITY_JSON(FailedLaunch, noticed, run)
CAPACITY_JSON(Machine, name, order, addresses, lease_end, state, since, claim, earmark, generation,
              node, mode, run, registered, nodes_served, faulty, retiring, reason, stint, last_runs,
              lost, said, failed_launch, unbilled)
CAPACITY_JSON(NodeUsage, sampled, idle_since, fault, fault_raised)
CAPACITY_JSON(IdleWarning, notice, gpus, since, told, cancel_at)
CAPACITY_JSON(Usage, nodes, warning)
CAPACITY_JSON(Run, record, label, family, restarts, uid, user, account, gpus, allocated, started,
              ended, outcome, ending, per_hour, ceiling, attempts, partition, tres, usage, admitted,
              may_start, stranded, had_client, quoted, node_count, on_dropped_nodes, lost_nodes,
              restarted_for, notice, node_failed)
CAPACITY_JSON(Hold, reason, seen, over_budget, offer, machines)
CAPACITY_JSON(Allocation, machines, gpus, cpus, memory_mb)
CAPACITY_JSON(Overtaking, label, source, since, made_room, over)
CAPACITY_JSON(JobMemory, tag, failed_boots, preemptions, hold, size, hurry, held_by_owner, quote,
              overtaking, last_loss)
CAPACITY_JSON(Search, since, tried, failed_boots, outwaited, reason, expected, attempts, detail)
CAPACITY_JSON(Rest, until, refusals, count, needed, reason)
CAPACITY_JSON(SourceState, rests, paused_until, pause_reason, error, disabled, unused, booked_until,
              queueing, size, failed_launches, failed_boot, cannot_release)
CAPACITY_JSON(NodeMemory, dead, admin_drain, unlisted, miscounted, blocked)
CAPACITY_JSON(Pause, by, since, cancels_orders)

}  // namespace capacity
