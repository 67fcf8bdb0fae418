#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::HasSubstr;

using Simulate = SandboxTest;

TEST_F(Simulate, WhatSacctPrintsIsReplayedAndABadOptionIsNamed) {
  up();
  const auto cloud = submit("--gres=gpu:l4:1 -t 10", "sleep 2");
  billed(cloud);
  const auto seconds = std::stoi(accounted(cloud, "ElapsedRaw"));
  sh("sacct -a -X -D -P -S now-1hour "
     "-o JobID,User,Account,State,Submit,Start,End,Timelimit,AllocTRES,ReqTRES >history.txt");

  const std::string simulate = "scapacity simulate --input history.txt ";
  EXPECT_EQ(sh(simulate + "--json | jq -c '[.jobs.run, .used_gpu_seconds]'"),
            fmt::format("[1,{}]", seconds));
  EXPECT_EQ(sh(simulate + "--boot 7m --json | jq '.wasted_on.booting / 60 | floor'"), "7");
  EXPECT_THAT(sh(simulate + "--compare"), HasSubstr("machine per job"));
  const auto refused = attempt(simulate + "--queue-delay nowhere=1h");
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.errors, HasSubstr("the config has no source 'nowhere'"));
}

}  // namespace
}  // namespace capacity::e2e
