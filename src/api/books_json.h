#pragma once

#include "base/json.h"
#include "model/books.h"

namespace capacity {

NLOHMANN_JSON_SERIALIZE_ENUM(Use, {{Use::kBoot, "boot"},
                                   {Use::kJob, "job"},
                                   {Use::kShared, "shared"},
                                   {Use::kLocked, "locked"},
                                   {Use::kKept, "kept"},
                                   {Use::kWindow, "window"},
                                   {Use::kIdle, "idle"},
                                   {Use::kLostRace, "lost-race"},
                                   {Use::kFault, "fault"},
                                   {Use::kUnusedReservation, "unused-reservation"},
                                   {Use::kLost, "lost"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Verdict, {{Verdict::kNone, "none"},
                                       {Verdict::kSiteFault, "site-fault"},
                                       {Verdict::kPreempted, "preempted"}})
CAPACITY_JSON(Stint, machine, count, pool, source, cloud, gpus, price, rate, use, from, to, node,
              account, user, run)
CAPACITY_JSON(Metered, node, opened, closed)
CAPACITY_JSON(RunRecord, key, pool, source, mode, nodes, verdict, evidence, sampled_gpu_seconds,
              idle_gpu_seconds, most_rate, limit, started)
CAPACITY_JSON(Books, runs, stints, whole)

}  // namespace capacity
