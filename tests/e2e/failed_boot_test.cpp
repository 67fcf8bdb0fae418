#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::SizeIs;

using FailedBoot = SandboxTest;

TEST_F(FailedBoot, ThreeHoldTheJobAndPauseTheSourceAndReleaseTriesAgain) {
  up();
  sandbox("boot fail 3");
  const auto job = submit("--gres=gpu:a100:8 -t 90");
  wait_for_output("squeue -h -t PD -o %r -j " + job, "JobHeld");
  wait_until_nothing_left();
  EXPECT_EQ(machines_booted(), 3);
  EXPECT_THAT(why(job), AllOf(HasSubstr("slurmd"), HasSubstr("scontrol release " + job)));
  EXPECT_THAT(sh("scapacity status | grep flex"), HasSubstr("paused"));

  sh("scontrol release " + job);
  wait_for_state(job, "COMPLETED");
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(3));
  EXPECT_THAT(calls("instances.bulkInsert"), SizeIs(1));
  EXPECT_LE(std::stoi(billed(job)), 8 * std::stoi(accounted(job, "ElapsedRaw")));
  wait_until_nothing_left();
}

TEST_F(FailedBoot, ItsOwnerCanReleaseTheJobAndThePauseEnds) {
  SKIP_UNLESS_ROOT();
  up({.config = default_config() + "[broker]\nsource_pause = \"10s\"\n"});
  sandbox("boot short 3");
  const auto job = submit("--dws --gres=gpu:a100:8 -t 90", "true", kUser1);
  wait_for_output("squeue -h -t PD -o %r -j " + job, "JobHeld");
  EXPECT_THAT(sh("scapacity why " + job, kUser1), HasSubstr("7 of its 8 GPUs"));

  wait_until("its owner may release it",
             [&] { return attempt("scontrol release " + job, kUser1).status == 0; });
  wait_for_state(job, "COMPLETED");
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(4));
  wait_until_nothing_left();
}

TEST_F(FailedBoot, OneMachineThatNeverJoinsReplacesTheWholeSet) {
  up({.config =
          replaced(default_config(), "rate = 2.50", "rate = 2.50\nboot_allowance = \"20s\"")});
  sandbox("boot hang 1");
  const auto job = submit("--dws -N2 --gres=gpu:a100:8 -t 90", "srun true");
  wait_for_state(job, "COMPLETED");
  EXPECT_EQ(job_field(job, "RestartCnt"), "0");
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(2));
  wait_until_nothing_left();
}

}  // namespace
}  // namespace capacity::e2e
