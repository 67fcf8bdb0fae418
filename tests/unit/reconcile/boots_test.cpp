#include <gmock/gmock.h>

#include "tests/simulator/world.h"
#include "views/hosts.h"

namespace capacity::model {
namespace {

TEST(Peers, AMachineGetsTheNodesOfItsOwnJobInEveryComponent) {
  World w;
  const auto pair = w.submit(exclusive_job({"flex"}, 2));
  const auto lone = w.submit(exclusive_job());
  ASSERT_TRUE(w.run_until([&] { return w.is(pair, kRunning) && w.is(lone, kRunning); }));
  const auto machine_of = [&](JobId job) -> Machine& {
    return std::ranges::find(w.state.machines, w.job(job).nodes.front(),
                             [](const auto& entry) { return entry.second.node; })
        ->second;
  };
  auto cluster = w.slurm.cluster;
  const Peers apart(w.state, &cluster);
  EXPECT_EQ(apart.of(machine_of(pair)).size(), 2U);
  EXPECT_EQ(apart.of(machine_of(lone)),
            (Hosts{{w.job(lone).nodes.front(), machine_of(lone).addresses.front()}}));

  for (auto& [id, job] : cluster.jobs) {
    job.heterogeneous = true;
    job.family = pair;
  }
  const Peers together(w.state, &cluster);
  EXPECT_EQ(together.of(machine_of(lone)), all_hosts(w.state));
  EXPECT_FALSE(together.awaited_by(w.job(lone)))
      << "an image that takes no names is not waited for";
  machine_of(lone).hosts_id = apart.id_of(machine_of(lone));
  EXPECT_TRUE(together.awaited_by(w.job(lone)));
  machine_of(lone).hosts_id = together.id_of(machine_of(lone));
  EXPECT_FALSE(together.awaited_by(w.job(lone)));
}

// An image of the first release says nothing of a failed prolog, so Slurm's word must do.
TEST(Launches, OneThatOnlySlurmTellsOfIsAFailedBootAndThreePauseTheSource) {
  World w;
  for (int failures = 1; failures <= 3; ++failures) {
    EXPECT_FALSE(w.alerted("source-paused"));
    const auto job = w.submit(exclusive_job());
    ASSERT_TRUE(w.reaches(job, kRunning));
    w.run_for(2s);
    const auto run = w.job(job).run();
    w.slurm.requeue(job, w.now);
    w.slurm.cluster.jobs.at(job).held = w.slurm.cluster.jobs.at(job).launch_failed = true;
    ASSERT_TRUE(w.run_until(
        [&] { return w.state.runs.at(run).record.verdict == Verdict::kSiteFault; }, 1min));
    EXPECT_THAT(w.state.runs.at(run).record.evidence, testing::HasSubstr("could not start job"));
    ASSERT_TRUE(w.run_until([&] { return w.is_clean(); }, 5min));
  }
  EXPECT_TRUE(w.alerted("failed-boot"));
  EXPECT_TRUE(w.alerted("source-paused"));
}

}  // namespace
}  // namespace capacity::model
