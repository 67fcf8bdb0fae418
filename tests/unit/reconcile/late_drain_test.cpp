#include <gmock/gmock.h>

#include "tests/simulator/world.h"

// Slurm gives a node a job between our seeing it idle and our draining it.
namespace capacity::model {
namespace {

using ::testing::SizeIs;

Submission lasting(Submission job, Seconds time) {
  job.runs_for = time;
  return job;
}

// Submits the job just as the broker has decided to drain the node, and returns once Slurm has
// taken both.
JobId submit_in_the_gap(World& w, const std::string& name, const Submission& job) {
  w.broker.odds.late_actions = 100;
  const auto about_to_drain = [&] {
    return std::ranges::any_of(w.broker.late_actions(), [&](const SlurmAction& action) {
      const auto* change = std::get_if<SetNodeState>(&action);
      return change != nullptr && change->node == name &&
             (change->to == SetNodeState::To::kDrain ||
              change->to == SetNodeState::To::kPowerDownAsap);
    });
  };
  EXPECT_TRUE(w.run_until(about_to_drain));
  const auto id = w.submit(job);
  w.run_for(1s);
  w.broker.odds = {};
  EXPECT_EQ(w.job(id).nodes, std::vector{name});
  return id;
}

void expect_one_machine_for_both(World& w, JobId first) {
  ASSERT_TRUE(w.reaches(first, kRunning));
  w.run_for(5s);
  const auto second = w.submit(small_job());
  ASSERT_TRUE(w.reaches(second, kRunning));
  EXPECT_EQ(w.job(second).nodes, w.job(first).nodes);
  EXPECT_THAT(w.cloud.placed, SizeIs(1));
  EXPECT_TRUE(w.run_until([&] { return w.is_clean(); }, 6h));
}

TEST(LateDrain, AWarmNodeThatGetsAJobAsItIdlesOutStaysOpenToOthers) {
  for (const bool follows_demand : {false, true}) {
    SCOPED_TRACE(follows_demand ? "idle = auto" : "a fixed idle time");
    auto config = example_config();
    config.pools[0].semi_static->follows_demand = follows_demand;
    World w(config);
    const auto earlier = w.submit(lasting(small_job(), 10s));
    ASSERT_TRUE(w.reaches(earlier, kRunning));
    const auto name = w.job(earlier).nodes[0];
    expect_one_machine_for_both(w, submit_in_the_gap(w, name, lasting(small_job(), 10min)));
  }
}

TEST(LateDrain, ABootingNodeThatLosesItsJobIsLeftOpenForTheNextInLine) {
  auto config = example_config();
  config.pools[0].semi_static->max_machines = 1;
  World w(config);
  auto whole = small_job();
  whole.gpus = 8;
  w.cloud.stock["flex"] = 0;
  std::vector<JobId> waiting;
  do {
    waiting.push_back(w.submit(whole));
    w.run_for(5s);
  } while (w.is(waiting.back(), kWaiting));
  w.slurm.cancel(waiting.back(), w.now);
  const auto next = w.submit(lasting(small_job(), 10min));
  w.run_for(5s);
  ASSERT_TRUE(w.is(next, kPending));

  // The broker looks after the jobs have gone and before Slurm's scheduler has run.
  for (const auto id : waiting) w.slurm.cancel(id, w.now);
  w.broker.odds.late_actions = 100;
  w.broker.look();
  w.run_for(1s);
  w.broker.odds = {};
  ASSERT_TRUE(w.is(next, kWaiting));
  EXPECT_EQ(w.slurm.cluster.nodes.at(w.job(next).nodes[0]).drain, Node::Drain::kNone);
  w.cloud.stock.clear();
  expect_one_machine_for_both(w, next);
}

TEST(LateDrain, AJobInLineThatCannotUseTheNodeDoesNotKeepItOn) {
  World w;
  w.cloud.stock["flex"] = 0;
  const auto gone = w.submit(small_job());
  w.run_for(10s);
  const auto name = w.job(gone).nodes[0];
  auto too_wide = small_job();
  too_wide.nodes = 100;
  const auto stuck = w.submit(too_wide);
  w.slurm.cancel(gone, w.now);
  EXPECT_TRUE(
      w.run_until([&] { return w.slurm.cluster.nodes.at(name).power == Node::Power::kOff; }, 2min));
  EXPECT_TRUE(w.job(stuck).runnable);
}

TEST(LateDrain, AJobThatTakesOverAWaitingNodeIsNotRequeued) {
  for (const auto& job : {exclusive_job(), small_job()}) {
    World w;
    w.cloud.stock["flex"] = 0;
    const auto earlier = w.submit(job);
    w.run_for(10s);
    const auto name = w.job(earlier).nodes[0];
    w.slurm.cancel(earlier, w.now);
    w.broker.odds.late_actions = 100;
    w.broker.look();
    const auto next = submit_in_the_gap(w, name, job);
    w.cloud.stock.clear();
    ASSERT_TRUE(w.reaches(next, kRunning));
    EXPECT_EQ(w.job(next).restarts, 0);
  }
}

TEST(LateDrain, ANodeThatHadPoweredDownByThenComesBack) {
  World w;
  const auto name = w.slurm.cluster.nodes.begin()->first;
  w.slurm.perform(SetNodeState{name, SetNodeState::To::kDrain, kSeenIdle}, w.now);
  w.run_for(2s);
  EXPECT_TRUE(w.is_clean());
}

}  // namespace
}  // namespace capacity::model
