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
  Fleet& fleet = w.state().fleet;
  const auto machine_of = [&](JobId job) -> const Machine& {
    return *fleet.serving(w.job(job).nodes.front());
  };
  const auto give_hosts = [&](std::uint32_t id) {
    fleet.update(machine_of(lone), [&](Machine& next) { next.hosts_id = id; });
  };
  Peers apart(fleet, w.broker.real().slurm.reading());
  EXPECT_EQ(apart.of(machine_of(pair)).size(), 2U);
  EXPECT_EQ(apart.of(machine_of(lone)),
            (Hosts{{w.job(lone).nodes.front(), machine_of(lone).addresses.front()}}));

  const auto own_id = apart.id_of(machine_of(lone));
  for (auto& [id, job] : w.slurm.cluster.jobs) {
    job.heterogeneous = true;
    job.family = pair;
  }
  w.broker.look();
  give_hosts(0);
  Peers together(fleet, w.broker.real().slurm.reading());
  EXPECT_EQ(together.of(machine_of(lone)), all_hosts(fleet));
  EXPECT_TRUE(together.awaited_by(w.job(lone))) << "the other component's machines lack its name";
  for (const auto& node : w.job(pair).nodes) {
    const Machine& machine = *fleet.serving(node);
    fleet.update(machine, [id = together.id_of(machine)](Machine& next) { next.hosts_id = id; });
  }
  EXPECT_FALSE(together.awaited_by(w.job(lone)))
      << "an image that takes no names is not waited for";
  give_hosts(own_id);
  EXPECT_TRUE(together.awaited_by(w.job(lone)));
  give_hosts(together.id_of(machine_of(lone)));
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
        [&] { return w.state().jobs.runs.all().at(run).record.verdict == Verdict::kSiteFault; },
        1min));
    EXPECT_THAT(w.state().jobs.runs.all().at(run).record.evidence,
                testing::HasSubstr("could not start job"));
    ASSERT_TRUE(w.run_until([&] { return w.is_clean(); }, 5min));
  }
  EXPECT_TRUE(w.alerted("failed-boot"));
  EXPECT_TRUE(w.alerted("source-paused"));
}

}  // namespace
}  // namespace capacity::model
