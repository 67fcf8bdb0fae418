#pragma once

#include <optional>
#include <string>

#include "capacity/meter.h"
#include "model/state.h"

// What callers of the API may change in the ledger between passes.
namespace capacity {

// A record that is repeated, or from a node that Slurm did not give the run, changes nothing.
void apply_record(Run& run, const MeterRecord& record);

// Ends the keeping of a user's machines, and returns how many there were.
int release_kept(State& state, const std::string& user, const std::string& job, Time now);

// The pause that holds for a pool, or null.
const Pause* pause_of(const State& state, const std::string& pool);
// An empty `pool` stands for all. One pool can be resumed out of a pause of all.
void pause_orders(State& state, const std::string& pool, Pause pause);
void resume_orders(const Config& config, State& state, const std::string& pool);

// For a backup, whose word on orders and machines will be stale: once it is restored, they are
// found again as strays. Returns their stints, closed at `now`.
std::vector<Stint> forget_orders(State& state, Time now);

// A config may take over only if it can still release every machine that we hold.
Result<> check_successor(const Config& running, const Config& next, const State& state);

}  // namespace capacity
