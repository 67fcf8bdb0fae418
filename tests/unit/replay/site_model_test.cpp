#include "replay/slurm_model.h"
#include "tests/unit/replay/replayed_site.h"

namespace capacity::model {
namespace {

// Two of the site's nodes with 8 GPUs each, and no broker.
class OwnNodes : public testing::Test {
 protected:
  OwnNodes() { slurm.add_site_nodes("gpu", {.count = 2, .each = {.gpus = 8}}); }

  JobId submit(int nodes, int gpus, Seconds limit, Seconds runs_for = 0s) {
    const Tag tag{.pool = "g8",
                  .choices = {{.pool = "g8", .size = {1, 8, 32, 1000}}},
                  .site = "gpu",
                  .burst = Burst{{BurstAfter::Kind::kAuto}, true}};
    return slurm.submit({.tag = tag,
                         .nodes = nodes,
                         .gpus = gpus,
                         .limit = limit,
                         .runs_for = runs_for > 0s ? runs_for : limit},
                        now);
  }

  void pass(Seconds time) {
    const auto until = now + time;
    for (slurm.tick(now); now < until;)
      slurm.tick(now = std::clamp(slurm.next_change(now), now + 1s, until));
  }

  const Job& job(JobId id) const { return slurm.cluster.jobs.at(id); }
  Seconds start(JobId id) const { return job(id).start - kTraceStart; }

  Config config = two_shapes("", 2);
  SlurmModel slurm{config};
  Time now = kTraceStart;
};

TEST_F(OwnNodes, JobsShareTheFullestNodeThatHasRoom) {
  const auto ids = {submit(1, 3, 1h), submit(1, 5, 1h), submit(1, 8, 1h), submit(1, 1, 1h)};
  pass(1s);
  std::vector<std::string> places;
  for (const auto id : ids) places.push_back(job(id).nodes.empty() ? "" : job(id).nodes[0]);
  EXPECT_THAT(places, testing::ElementsAre("gpu1", "gpu1", "gpu2", ""));
}

TEST_F(OwnNodes, TheExpectedStartComesFromLimitsAndFromTheJobsAhead) {
  submit(2, 8, 10h, 1h);
  pass(1s);
  const auto wide = submit(2, 8, 3 * kDay);
  const auto behind = submit(1, 1, 1h);
  pass(5s);
  EXPECT_LT(job(wide).start, now) << "backfill has yet to run";
  pass(30s);
  EXPECT_EQ(std::tuple(start(wide), start(behind)), std::tuple(10h, 10h + 3 * kDay));
  pass(1h);
  EXPECT_EQ(std::tuple(start(wide), start(behind)), std::tuple(1h, 1h + 3 * kDay));
}

TEST_F(OwnNodes, AJobPassesAnotherOnlyIfThatDoesNotDelayIt) {
  submit(1, 8, 5h);
  submit(2, 8, 1h);
  const auto too_long = submit(1, 1, 6h);
  const auto fits = submit(1, 1, 5h);
  pass(1min);
  EXPECT_EQ(std::tuple(start(too_long), start(fits)), std::tuple(6h, 0s));
}

TEST_F(OwnNodes, NoNodesAreHeldForAStartThatIsOverADayOff) {
  submit(1, 8, 2 * kDay);
  const auto wide = submit(2, 8, 1h);
  const auto later = submit(1, 1, 6 * kDay);
  pass(1min);
  EXPECT_EQ(std::tuple(start(wide), start(later)), std::tuple(2 * kDay, 0s));
}

TEST_F(OwnNodes, AJobThatListsBothTakesThePoolsSizeThereAndItsOwnBackOnTheSite) {
  const auto blocker = submit(2, 8, 1h);
  const auto id = submit(1, 2, 1h);
  pass(1s);
  slurm.perform(Relocate{id, "gpu,g8-excl"}, now);
  pass(1s);
  EXPECT_EQ(std::tuple(job(id).partition, job(id).gpus), std::tuple("g8-excl", 8));
  slurm.perform(Relocate{id, "gpu"}, now);
  slurm.requeue(id, now);
  EXPECT_EQ(job(id).partition, "gpu,g8-excl") << "only a pending job can be moved";
  slurm.cancel(blocker, now);
  pass(3min);
  EXPECT_TRUE(slurm.is_on_site(job(id)));
  EXPECT_EQ(job(id).gpus, 2);
}

}  // namespace
}  // namespace capacity::model
