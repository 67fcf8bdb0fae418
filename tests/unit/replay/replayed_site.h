#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "providers/kinds.h"
#include "replay/replay.h"
#include "replay/trace.h"

namespace capacity::model {

// The pools g8 and g1, at one price per GPU. `more` follows the other keys of each.
inline Config two_shapes(const std::string& more = "", int max_machines = 40) {
  std::string text = R"(install_id = "test1234"
[cloud.google]
kind = "gce"
project = "p"
credentials = "/key.json"
)";
  for (const int gpus : {8, 1}) {
    const auto pool = fmt::format("pool.g{}", gpus);
    text += fmt::format(R"([[{0}.source]]
name = "flex{1}"
cloud = "google"
kind = "dws"
zones = ["us-central1-a"]
template = "t"
price = {2}
[{0}]
cpus = {2}
memory = "{2}0G"
gpu = "a100"
gpus = {1}
max_machines = {3}
rate = 5
)",
                        pool, gpus, 4 * gpus, max_machines);
    text += fmt::format(fmt::runtime(more), pool) + "\n";
  }
  auto config = parse_config(text, "capacity.toml", cloud_kinds());
  if (!config) throw std::runtime_error(config.error());
  return std::move(*config);
}

inline PastJob past(Seconds submit, Seconds runs_for, int gpus = 1) {
  return {.label = std::to_string(submit.count()),
          .user = "user1",
          .submit = kTraceStart + submit,
          .runs_for = runs_for,
          .gpus = gpus,
          .nodes = (gpus + 7) / 8};
}

inline Outcome replayed(const Config& config, std::vector<PastJob> jobs,
                        const Assumptions& assumed = {}, const ReplayOptions& options = {}) {
  std::ranges::stable_sort(jobs, {}, &PastJob::submit);
  const History history{.jobs = std::move(jobs)};
  auto workload = place_history(config, history);
  auto outcome = replay(config, workload, assumed, options).value();
  EXPECT_EQ(outcome.waits.size(), history.jobs.size());
  return outcome;
}

// The broker's own steps take a few seconds.
inline auto a_moment_over(std::int64_t seconds, std::int64_t moment = 10) {
  return testing::AllOf(testing::Ge(seconds), testing::Le(seconds + moment));
}

}  // namespace capacity::model
