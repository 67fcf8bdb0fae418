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

// Slurm drains each node, Slurm requeues the job, and each machine reports, in any order.
TEST(Launches, AFailedPrologHasOneExplanationWhicheverNewsComesFirst) {
  std::array news{"drain", "report", "requeue"};
  const auto by_text = [](std::string_view a, std::string_view b) { return a < b; };
  for (bool more = true; more; more = std::ranges::next_permutation(news, by_text).found) {
    SCOPED_TRACE(fmt::format("{}, {}, {}", news[0], news[1], news[2]));
    World w;
    const auto job = w.submit(exclusive_job({"flex"}, 2));
    ASSERT_TRUE(w.reaches(job, kWaiting));
    const auto nodes = w.job(job).nodes;
    const auto run = w.job(job).run();
    ASSERT_TRUE(w.run_until([&] { return w.state().fleet.serving(nodes[0]) != nullptr; }));
    ASSERT_FALSE(w.state().jobs.runs.all().at(run).started);
    const auto address = w.state().fleet.serving(nodes[0])->addresses.front();

    for (const std::string_view next : news) {
      if (next == "drain") {
        for (const auto& name : nodes) {
          Node& node = w.slurm.cluster.nodes.at(name);
          node.drain = Node::Drain::kFault;
          node.reason = "Prolog error";
          node.launch_failed = true;
          node.taken_out = w.now;
        }
      } else if (next == "report") {
        w.broker.call(
            api::Join{.gpus = 8, .errors = "no such prolog", .failed_job = job, .is_report = true},
            [](const auto& reply) { EXPECT_TRUE(reply); }, address);
      } else {
        w.slurm.requeue(job, w.now);
        w.slurm.cluster.jobs.at(job).held = w.slurm.cluster.jobs.at(job).launch_failed = true;
      }
      w.broker.look();
    }
    w.run_for(10s);
    EXPECT_THAT(w.state().jobs.runs.all().at(run).record.evidence,
                testing::EndsWith("could not start job 1 (slurmd said: no such prolog)"));
    EXPECT_EQ(w.state().sourcing.sources.get("flex").failed_launches, 1);
    EXPECT_TRUE(w.run_until([&] { return w.is_clean(); }, 5min));
  }
}

}  // namespace
}  // namespace capacity::model
