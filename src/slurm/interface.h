#pragma once

#include <chrono>

#include "capacity/config.h"
#include "model/actions.h"
#include "model/reading.h"

namespace capacity {

// What the broker needs of slurmctld. Every call may take many seconds.
class Slurm {
 public:
  struct Read {
    ClusterChanges changes;  // These are since the last read that succeeded.
    // How long slurmctld was kept busy, if the cluster is large enough for that to matter.
    std::chrono::microseconds cost{};
  };

  virtual ~Slurm() = default;

  // One thread at a time may call this. `afresh` says that the config is a new one.
  virtual Result<Read> read(const Config& config, bool afresh) = 0;
  // Any thread may call this. It costs slurmctld little, and leaves out the name of the user.
  virtual std::optional<Job> look_up(JobId job) = 0;
  // Any thread may call this. A change that has come too late to matter is no error.
  virtual Result<> perform(const SlurmAction& action) = 0;
};

}  // namespace capacity
