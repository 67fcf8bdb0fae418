#pragma once

#include "capacity/config.h"

// Restarts, through systemd, what `scapacity setup` has changed on this host. Each says what it
// does.
namespace capacity::cli {

// slurmctld, and slurmd if it runs here. It waits until slurmctld answers.
Result<> restart_slurm(const Config& config);
// Enables the broker, and restarts it unless it answers and has taken the config.
Result<> start_broker(const Config& config);
Result<> stop_our_units();

}  // namespace capacity::cli
