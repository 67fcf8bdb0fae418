#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/state.h"

// What people may change in the ledger between passes.
namespace capacity {

// Ends the keeping of a user's machines, and returns how many there were. With a `job`, only those
// that are kept after that job are meant.
int release_kept(Fleet& fleet, const Runs& runs, Uid user, const std::string& job, Time now);

// The pause that holds for a pool, or null.
const Pause* pause_of(const Pauses& paused, const std::string& pool);
// An empty `pool` stands for all.
void pause_orders(Pauses& paused, const std::string& pool, Pause pause);
// One pool can be resumed out of a pause of all.
void resume_orders(const Config& config, Pauses& paused, const std::string& pool);

// For a backup, whose word on orders and machines will be stale. Once it is restored, they are
// found again as strays. Returns their stints, closed at `now`.
std::vector<Stint> forget_orders(State& state, Time now);

}  // namespace capacity
