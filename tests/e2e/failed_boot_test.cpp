#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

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

TEST_F(FailedBoot, AFailedPrologIsExplainedAfterItsMachineHasGoneAndThreePauseTheSource) {
  put("page", fmt::format("#!/bin/sh\ncat >>{}/alerts\n", work()));
  sh("chmod 755 page && : >alerts && chmod 666 alerts");
  up({.config = fmt::format("notify_command = '{}/page'\n{}", work(), default_config()),
      .slurm_lines = "Prolog=/no/such/prolog"});
  const auto cause = AllOf(HasSubstr("could not start job"), HasSubstr("/no/such/prolog"));
  const auto job = submit("--dws -N2 --gres=gpu:a100:8 -t 90");
  wait_for_output("scapacity why " + job, "could not start");
  wait_until_nothing_left();
  EXPECT_THAT(why(job), AllOf(cause, HasSubstr("scontrol release " + job)));
  wait_for_output("cat alerts", "failed-boot");
  EXPECT_THAT(contents("alerts"), cause);

  const auto checked = attempt("scapacity check --launch a100 --source flex");
  EXPECT_EQ(checked.status, 1);
  EXPECT_THAT(checked.output, cause);
  EXPECT_THAT(sh("scapacity status"),
              AllOf(HasSubstr("its last boot failed"), cause, Not(HasSubstr("paused"))));

  EXPECT_NE(attempt("srun --dws --gres=gpu:a100:8 -t 90 true").status, 0);
  wait_for_output("scapacity status | grep flex", "paused");
  wait_until_nothing_left();
  // Slurm can blame a node this late, when a reply comes after its machine has gone.
  sh("scontrol update nodename=l4-excl-1 state=drain reason='Duplicate jobid'");
  wait_for_output("sinfo -h -n l4-excl-1 -o %T", "idle~");
  wait_until("no node keeps an old reason",
             [&] { return sh("sinfo -h -o %E | sort -u") == "none"; });
}

TEST_F(FailedBoot, WhatAMachineWaitsForIsShownWhileItDoesAndWhenItIsGivenUp) {
  up({.config = replaced(default_config(), "rate = 0.80", "rate = 0.80\nboot_allowance = \"8s\"") +
                "[node]\nready_command = ['ls', '/no/home']\n"});
  const auto checked = attempt("scapacity check --launch l4");
  EXPECT_EQ(checked.status, 1);
  EXPECT_THAT(lines_of(checked.output),
              AllOf(Contains(AllOf(StartsWith("..."), HasSubstr("/no/home"))),
                    Contains(AllOf(StartsWith("error"), HasSubstr("boot_allowance of 8s"),
                                   HasSubstr("/no/home")))));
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
