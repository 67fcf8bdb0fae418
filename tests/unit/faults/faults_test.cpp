#include <gmock/gmock.h>
#include <cstdlib>

#include "capacity/result.h"
#include "capacity/text.h"
#include "tests/simulator/trouble.h"

namespace capacity::model {
namespace {

std::vector<unsigned> seeds_in(std::string_view list) {
  std::vector<unsigned> seeds;
  for (const auto part : split(list, ',')) {
    const auto range = split(part, '-');
    for (auto seed = parse_count(range.front()).value(); seed <= parse_count(range.back()); ++seed)
      seeds.push_back(static_cast<unsigned>(seed));
  }
  return seeds;
}

// CAPACITY_SEEDS=FIRST-LAST,FIRST-LAST runs other seeds, and CAPACITY_SEEDS=N replays one. With
// CAPACITY_STORIES set, every seed prints its story, which a mere restructuring must not change.
TEST(Faults, ThePromisesHoldAndOnceFaultsStopEveryJobEndsAndNothingIsLeft) {
  const char* chosen = std::getenv("CAPACITY_SEEDS");
  const auto seeds = seeds_in(
      chosen != nullptr ? chosen : "1-1200,1000001-1000650,2000001-2000500,3000001-3000150");
  const bool tells = seeds.size() == 1 || std::getenv("CAPACITY_STORIES") != nullptr;
  const char* most = std::getenv("CAPACITY_FAILURES");
  auto failures = parse_count(most != nullptr ? most : "20").value();
  std::map<std::string, int> deadlines;
  std::map<std::string, int> choices;
  int all = 0;
  for (const auto seed : seeds) {
    const auto life = live_through(seed, tells);
    if (tells) fmt::print("Seed {}\n{}", seed, life.story);
    for (const auto& [excuse, jobs] : life.deadlines) {
      deadlines[excuse] += jobs;
      all += jobs;
    }
    for (const auto& [what, times] : life.choices) choices[what] += times;
    if (life.broken.empty()) continue;
    ADD_FAILURE() << "CAPACITY_SEEDS=" << seed << " breaks: " << life.broken;
    if (--failures == 0) break;
  }
  for (const auto& [excuse, jobs] : deadlines)
    fmt::print("{:6} deadlines: {}\n", jobs, excuse.empty() ? "no excuse" : excuse);
  // A judge that excuses nearly every job would pass any broker.
  EXPECT_TRUE(all < 500 || 4 * deadlines[""] > all);
  for (const auto& [what, times] : choices) fmt::print("{:6} times: {}\n", times, what);
  for (const auto* what : {"ran in its first pool", "ran in another pool",
                           "went back to a full pool", "ran at the site", "burst",
                           "came back and burst", "came back and ran at the site", "lost a race"})
    EXPECT_TRUE(chosen != nullptr || choices[what] >= 10) << what;
}

// These are too rare for the seeds above. A change to the dice gives a seed another history.
TEST(Faults, ThePromisesHoldInRareHistories) {
  const std::pair<unsigned, const char*> histories[] = {
      {2479, "a job is cancelled on a shared node whose slurmd has yet to register"},
      {5474, "slurmctld makes a job wait again that had run, and a budget then holds it"},
      {9252, "a job is requeued between the last sighting of its machine and its loss"},
      {11015, "a slurmd registers again with a slurmctld that has lost its latest state"},
      {14416, "a job fits its budget, but not with the other on its shared node"},
      {17176, "each component of a heterogeneous job fits the budget, but not both"},
      {23813, "a job is cancelled before its slurmd registers, and forgotten in an outage"},
      {47971, "a machine is lost just after its job's start, and the job still completes"},
      {70747, "with the ledger lost, a short list hides the machine of an idle node"},
      {74059, "a node powers down and up again in an outage, for a job that is then cancelled"},
      {1000714, "a shared job leaves on its signal while its next machine boots"},
      {1001697, "a node signals a job while the broker is down, and no epilog requeues it"},
      {1002861, "a slice ends on a full disk, and the broker then restarts"},
      {1005204, "three Spot machines in a row are taken as they boot for a shared job"},
  };
  for (const auto& [seed, what] : histories) EXPECT_EQ(live_through(seed).broken, "") << what;
}

TEST(Faults, ASeedReplaysExactly) {
  for (const auto seed : seeds_in("1-15,1000001-1000005,2000001-2000005")) {
    const auto story = live_through(seed).story;
    EXPECT_EQ(story, live_through(seed).story);
    EXPECT_NE(story, live_through(seed + 1).story);
  }
}

}  // namespace
}  // namespace capacity::model
