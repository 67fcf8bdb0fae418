#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "model/amend.h"
#include "providers/kinds.h"
#include "tests/unit/reconcile/one_pass.h"

namespace capacity {

inline Result<Config> small_config(const std::string& more) {
  return parse_config(R"(install_id = "test1234"
[cloud.google]
kind = "gce"
project = "p"
credentials = "/key.json"
[pool.l4]
cpus = 8
memory = "30G"
gpu = "l4"
gpus = 1
max_machines = 8
rate = 1
keep_after_failure = 0
[[pool.l4.source]]
name = "flex"
cloud = "google"
kind = "dws"
zones = ["us-central1-a"]
template = "t"
price = 4
)" + more,
                      "capacity.toml", cloud_kinds());
}

// A cluster that changes only as the test says, and the passes made over it.
class SmallSite : public testing::Test {
 protected:
  void configure(const std::string& more) { config = small_config(more).value(); }

  Job& add_job(std::uint32_t id, const std::string& partition, Job::State job_state, int gpus) {
    auto& job = cluster.jobs[JobId{id}];
    job = {.id = {id},
           .family = {id},
           .label = std::to_string(id),
           .submit = now,
           .user = "user1",
           .account = "vision",
           .partition = partition,
           .state = job_state,
           .requeueable = true,
           .limit = 10h,
           .start = now,
           .gpus = gpus,
           .tres = fmt::format("cpu=1,node=1,gres/gpu={}", gpus),
           .nodes = {fmt::format("{}-{}", partition, id)}};
    return job;
  }

  capacity::Run& run(std::uint32_t id) {
    return state.jobs.runs.edit(state.jobs.runs.all().at(cluster.jobs.at({id}).run()));
  }

  void pass() {
    plan = pass_over(config, state, cluster, {.now = now, .key_prefix = "k", .tally = tally});
  }

  Time now = from_epoch(1'800'000'000);
  Config config;
  Cluster cluster;
  std::optional<Tally> tally;
  State state;
  Plan plan;
};

}  // namespace capacity
