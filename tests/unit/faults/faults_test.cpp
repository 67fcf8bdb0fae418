#include <gmock/gmock.h>
#include <cstdlib>

#include "capacity/result.h"
#include "capacity/text.h"
#include "tests/simulator/trouble.h"

namespace capacity::model {
namespace {

// CAPACITY_SEEDS=FIRST-LAST runs other seeds, and CAPACITY_SEEDS=N replays one. With
// CAPACITY_STORIES set, every seed prints its story, which a mere restructuring must not change.
TEST(Faults, ThePromisesHoldAndOnceFaultsStopEveryJobEndsAndNothingIsLeft) {
  const char* chosen = std::getenv("CAPACITY_SEEDS");
  const auto range = split(chosen != nullptr ? chosen : "1-2000", '-');
  const bool tells = range.size() == 1 || std::getenv("CAPACITY_STORIES") != nullptr;
  const char* most = std::getenv("CAPACITY_FAILURES");
  auto failures = parse_count(most != nullptr ? most : "20").value();
  for (auto seed = parse_count(range.front()).value();
       seed <= parse_count(range.back()) && failures > 0; ++seed) {
    const auto life = live_through(static_cast<unsigned>(seed), tells);
    if (tells) fmt::print("Seed {}\n{}", seed, life.story);
    if (life.broken.empty()) continue;
    ADD_FAILURE() << "CAPACITY_SEEDS=" << seed << " breaks: " << life.broken;
    --failures;
  }
}

TEST(Faults, ASeedReplaysExactly) {
  for (unsigned seed = 1; seed <= 20; ++seed) {
    const auto story = live_through(seed).story;
    EXPECT_EQ(story, live_through(seed).story);
    EXPECT_NE(story, live_through(seed + 1).story);
  }
}

}  // namespace
}  // namespace capacity::model
