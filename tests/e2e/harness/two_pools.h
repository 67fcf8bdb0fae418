#pragma once

#include <utility>

#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {

// Pools of unlike shapes that all queue, and one node of the site's own with two GPUs.
constexpr const char* kUnlikePools = R"(install_id = "5a4db0c5"
[cloud.google]
kind = "gce"
project = "sandbox"
credentials = "/etc/slurm-capacity/gce-key.json"

[pool.a100]
cpus = 96
memory = "680G"
gpu = "a100"
gpus = 8
max_machines = 12
rate = 3600
keep_after_failure = 0
[pool.a100.semi_static]
max_machines = 8
short_job = "1m"
idle = "5s"
[[pool.a100.source]]
name = "a-flex"
cloud = "google"
kind = "dws"
zones = ["us-central1-a"]
template = "slurm-a100"
price = 16.00

[pool.h100]
cpus = 104
memory = "400G"
gpu = "h100"
gpus = 4
max_machines = 16
rate = 7200
keep_after_failure = 0
[pool.h100.semi_static]
max_machines = 8
short_job = "1m"
idle = "5s"
[[pool.h100.source]]
name = "h-flex"
cloud = "google"
kind = "dws"
zones = ["us-central1-a"]
template = "slurm-h100"
price = 40.00

[pool.own]
nodes = ["own-1"]
class = "own"
cpus = 8
memory = "16G"
gpu = "v100"
gpus = 2
share = true

[[billing.rate]]
gpu = "v100"
rate = 0
)";

// A job script that counts its runs, and then runs until finish(job).
const std::string kCountsRuns =
    std::string("echo $SLURM_JOB_PARTITION >> runs-$SLURM_JOB_ID; ") + kUntilFinished;

// With the parameter set, the broker is killed after every step that anyone can see it take.
class TwoPoolsTest : public SandboxTest, public ::testing::WithParamInterface<bool> {
 protected:
  void follow(const std::string& job, const std::string& what,
              const std::function<bool()>& is_done) {
    wait_until(what, [&] {
      if (GetParam()) kill_broker_after_step(job);
      return is_done();
    });
  }
  void follow_to_state(const std::string& job, const std::string& state) {
    follow(job, "job " + job + " is " + state, [&] { return job_field(job, "State") == state; });
  }
  void follow_to_orders(const std::string& job, const std::string& sources) {
    follow(job, "orders are at '" + sources + "'", [&] {
      return sh("capacity-sandbox billable " + dir() + " | cut -d' ' -f1 | sort -u | xargs") ==
             sources;
    });
  }

  // Ends a running job, and returns the partitions of its runs, once the clouds are empty.
  std::string finish_and_list_runs(const std::string& job) {
    wait_until_chargeable(job);
    finish(job);
    wait_for_state(job, "COMPLETED");
    wait_until_nothing_left();
    return sh("xargs < runs-" + job);
  }

  // What the job was charged for each GPU-second.
  double rate_paid(const std::string& job) const {
    return std::stod(billed(job, "cost")) / std::stod(billed(job));
  }

  int kills = 0;

 private:
  void kill_broker_after_step(const std::string& job) {
    auto seen = sh("squeue -h -t all -j " + job + " -O State,Partition:40,RestartCnt") +
                billable() + sandbox("machines");
    if (seen == std::exchange(seen_, seen)) return;
    sandbox("broker kill");
    sandbox("broker start");
    ++kills;
  }

  std::string seen_;
};

inline std::string name_of_run(const ::testing::TestParamInfo<bool>& info) {
  return info.param ? "killed" : "calm";
}

}  // namespace capacity::e2e
