#include "node/sampler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace capacity::node {
namespace {

using testing::ElementsAre;

const std::vector<MeterRecord> kTwoRuns = {
    {MeterRecord::Kind::kProlog, "n1", JobId{1}, 0, from_epoch(50), {0, 1, 2}},
    {MeterRecord::Kind::kProlog, "n1", JobId{2}, 0, from_epoch(102), {3}}};

TEST(Sampler, CallsAGpuIdleOnlyIfEveryReadingDid) {
  Sampler sampler(3s, from_epoch(100));
  EXPECT_TRUE(sampler.add(from_epoch(101), {false, true, false, false}, kTwoRuns).empty());
  EXPECT_TRUE(sampler.add(from_epoch(102), {false, false, std::nullopt, false}, kTwoRuns).empty());
  const auto samples = sampler.add(from_epoch(103), {false, false, false, false}, kTwoRuns);
  ASSERT_EQ(samples.size(), 2U);
  EXPECT_THAT(samples[0].gpus, ElementsAre(0, 1));
  EXPECT_THAT(samples[0].idle, ElementsAre(0));
  EXPECT_EQ(samples[0].span, 3s);
  EXPECT_EQ(samples[1].span, 1s) << "the second run began within the interval";
}

TEST(Sampler, SaysNothingOfTimeThatItDidNotSee) {
  for (const std::int64_t jump : {-60, 3600}) {
    Sampler sampler(1s, from_epoch(1000));
    EXPECT_TRUE(sampler.add(from_epoch(1000 + jump), {false}, kTwoRuns).empty());
    EXPECT_EQ(sampler.add(from_epoch(1001 + jump), {false}, kTwoRuns).at(0).span, 1s);
  }
}

}  // namespace
}  // namespace capacity::node
