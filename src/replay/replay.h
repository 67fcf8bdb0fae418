#pragma once

#include <functional>

#include "model/window.h"
#include "replay/outcome.h"

namespace capacity::model {

struct ReplayOptions {
  // A recurring window's occurrence that is open at that time, or else its next.
  std::function<Window(const Pool&, const RecurringWindow&, Time)> occurrence;
  // Passes are made only when something is due, and at least this often. The broker's own is 1s.
  Seconds longest_step = 10min;
  // It is told several times a second how many of the jobs have ended.
  std::function<void(std::size_t)> progress;
};

// Runs the jobs through the broker's pass, between models of Slurm and the cloud, each pool on a
// thread of its own unless jobs tie them together. Budgets do not apply. A job that the broker
// holds, or ends unstarted, is moved to the workload's refusals.
Result<Outcome> replay(const Config& config, Workload& workload, const Assumptions& assumed,
                       const ReplayOptions& options = {});

}  // namespace capacity::model
