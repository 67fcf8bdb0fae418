#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::HasSubstr;
using ::testing::SizeIs;

constexpr const char* kWholeMachine = "--dws --gres=gpu:a100:8 -t 60";

using Spares = SandboxTest;

TEST_F(Spares, AfterAnEarlyFailureTheMachineIsKeptForThatUserAlone) {
  SKIP_UNLESS_ROOT();
  up();
  const auto failed = submit(kWholeMachine, "exit 1", kUser1);
  wait_for_state(failed, "FAILED");
  sandbox("stock flex 0");
  const auto other = submit(kWholeMachine, "true", kUser2);
  wait_until_queued(other);
  EXPECT_THAT(why(failed), HasSubstr(std::string("kept for ") + kUser1));

  const auto again = submit(kWholeMachine, kUntilFinished, kUser1);
  wait_for_state(again, "RUNNING", 10s);
  EXPECT_EQ(job_field(other, "State"), "CONFIGURING");
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(2));

  // Once its owner is done with it, the other job gets it in place of its own order.
  finish(again);
  wait_for_state(other, "COMPLETED");
  wait_until_nothing_left();
  EXPECT_EQ(machines_booted(), 1);
}

TEST_F(Spares, AResubmissionAtOnceNeedsNoNewOrder) {
  up();
  const auto options = std::string("-N2 ") + kWholeMachine;
  wait_for_state(submit(options, "exit 1"), "FAILED");
  const auto again = submit(options);
  wait_for_state(again, "COMPLETED");
  wait_until_nothing_left();
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(1));
}

TEST_F(Spares, KeepHoldsTheMachineAtTheUsersCostUntilItIsReleased) {
  up();
  const auto job = submit("--gres=gpu:l4:1 -t 10 --keep=1h -A vision");
  wait_for_state(job, "COMPLETED");
  wait_for_output("scapacity status", "spare");
  const auto billed_to_account = [&] {
    return std::stoi(
        sh("sbill --by account --format csv | awk -F, 'NR == 1 { for (i = 1; i <= NF; i++) "
           "if ($i == \"gpu_seconds\") c = i } $1 == \"vision\" { n = $c } END { print n + 0 }'"));
  };
  const auto ran = std::stoi(accounted(job, "ElapsedRaw"));
  wait_until("the time kept is billed", [&] { return billed_to_account() >= ran + 3; });
  EXPECT_THAT(sh("scapacity release"), HasSubstr("1 machine"));
  wait_until_nothing_left();
}

TEST_F(Spares, AFinishedJobsMachineGoesToTheMostUrgentJobThatFits) {
  // Newer releases give every job the least priority, which --nice cannot lower.
  up({.slurm_lines = "PriorityType=priority/basic\n"});
  sandbox("stock l4-flex 1");
  const auto first = submit("--gres=gpu:l4:1 -t 120", kUntilFinished);
  wait_for_state(first, "RUNNING");
  const auto modest = submit("--gres=gpu:l4:1 -t 10 --nice=1000", kUntilFinished);
  const auto too_long = submit("--gres=gpu:l4:1 -t 600");
  const auto urgent = submit("--gres=gpu:l4:1 -t 10", kUntilFinished);
  for (const auto& job : {modest, too_long, urgent}) wait_until_queued(job);

  finish(first);
  wait_for_state(urgent, "RUNNING");
  EXPECT_EQ(job_field(modest, "State"), "CONFIGURING");
  finish(urgent);
  wait_for_state(modest, "RUNNING");
  EXPECT_EQ(machines_booted(), 1);
  finish(modest);
  wait_for_state(too_long, "COMPLETED");
  EXPECT_EQ(machines_booted(), 2);
  wait_until_nothing_left();
}

TEST_F(Spares, AJobWhoseMachineStillBootsTakesOneThatComesFree) {
  up();
  const auto first = submit("--gres=gpu:l4:1 -t 120", kUntilFinished);
  wait_for_state(first, "RUNNING");
  sandbox("boot hang 1");
  const auto second = submit("--gres=gpu:l4:1 -t 10");
  wait_for_output("scapacity why " + second, "to boot");
  finish(first);
  wait_for_state(second, "COMPLETED");
  wait_until_nothing_left();
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(2));
}

TEST_F(Spares, ABusyPoolOrdersMachinesToStandByAndGivesThemBackWhenJobsStop) {
  up({.config = default_config() + "\n[pool.l4.semi_static]\nhorizon = '30s'\n"});
  const std::string options = "--capacity-mode=exclusive --gres=gpu:l4:1 -t 10";
  wait_until("a machine is ordered with no job", [&] {
    sh("sbatch --array=1-3 --wrap true " + options);
    wait_until("the jobs have ended", [&] { return sh("squeue -h").empty(); });
    return sh("scapacity log").find("standby l4") != std::string::npos;
  });
  sandbox("stock l4-flex 0");
  wait_for_state(submit(options), "COMPLETED");
  wait_until_nothing_left();
}

TEST_F(Spares, AnIdleWarmMachineGoesToAnExclusiveJob) {
  up();
  wait_for_state(submit("--gres=gpu:a100:1 -t 10"), "COMPLETED");
  sandbox("stock flex 0");
  const auto job = submit(kWholeMachine);
  wait_for_state(job, "COMPLETED");
  wait_until_nothing_left();
  EXPECT_EQ(machines_booted(), 1);
}

}  // namespace
}  // namespace capacity::e2e
