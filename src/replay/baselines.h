#pragma once

#include "replay/outcome.h"

// What sites do without a broker, on the same jobs and in the same world. Where the model could
// lean either way it favours them: they have no leases or machine limits, a job starts in the very
// second that its machines are ready, and Slurm packs jobs as tightly as it can.
namespace capacity::model {

struct Baseline {
  enum class Kind {
    kMachinePerJob,
    kTimeoutExact,    // Slurm's SuspendTime, with each job on the cheapest shape that fits
    kTimeoutLargest,  // the same, with jobs sharing the largest shape of their GPU type
    kFixedFleet,      // of the largest shape, from the first submission to the last
  };
  Kind kind = Kind::kMachinePerJob;
  Seconds timeout{};
  int machines = 0;  // of a fixed fleet
  Outcome outcome;
};

// In the order of their kinds, and within each from the longest waits to the shortest.
std::vector<Baseline> run_baselines(const Config& config, const Workload& workload,
                                    const Assumptions& assumed);

// The least waste, in percent, with which an idle timeout gives this mean wait or less,
// interpolated between the timeouts that were run. None if they all wait longer.
std::optional<double> timeout_waste_at(const std::vector<Baseline>& baselines, double mean_wait);

}  // namespace capacity::model
