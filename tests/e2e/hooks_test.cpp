#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class Hooks : public SandboxTest {
 protected:
  int gates() const {
    return std::stoi(
        attempt(fmt::format("pgrep -cf '^{}/.*/capacity-gate-helper|^/bin/sh {}/etc/capacity-gate'",
                            dir(), dir()))
            .output);
  }
};

TEST_F(Hooks, TheSitesPreviousProgramsGetItsOwnJobsAndNodesOnly) {
  std::string previous = "[slurm]\n";
  for (const std::string hook : {"prolog", "resume", "suspend"}) {
    put(hook, fmt::format("#!/bin/sh\necho ${{1:-$SLURM_JOB_ID}} >> {0}/{1}.log\n"
                          "[ \"$SLURM_JOB_NAME\" != refused ]\n",
                          work(), hook));
    sh("chmod 755 " + hook);
    previous += fmt::format("previous_{0} = \"{1}/{0}\"\n", hook, work());
  }
  up({.config = default_config() + previous,
      .slurm_lines = "NodeName=burst-[1-2] State=CLOUD\n"
                     "PartitionName=burst Nodes=burst-[1-2] SuspendTime=600"});
  const auto ours = submit("--dws --gres=gpu:l4:1 -t 10");
  const auto theirs = submit("-p site");
  wait_for_state(ours, "COMPLETED");
  wait_for_state(theirs, "COMPLETED");
  EXPECT_THAT(lines_of(contents("prolog.log")), ElementsAre(theirs));
  EXPECT_NE(attempt("srun -p site -J refused true").status, 0) << "its exit status counts";

  sh("scontrol update nodename=burst-[1-2],l4-excl-5 state=power_up");
  wait_for_output("cat resume.log", "burst-[1-2]");
  // The site's nodes keep working while our config is broken.
  sh("echo '= oops' >> $CAPACITY_CONF; scontrol update nodename=burst-1 state=power_down_force");
  wait_for_output("cat suspend.log", "burst-1");
  EXPECT_THAT(contents("resume.log") + contents("suspend.log"), Not(HasSubstr("l4")));
}

TEST_F(Hooks, AGateLeavesWithItsJobOrWithTheBrokerAndTheJobStillRuns) {
  up();
  sandbox("stock l4-flex 0");
  const auto cancelled = submit("--dws --gres=gpu:l4:1 -t 10");
  wait_for_output("scapacity why " + cancelled, "queue");
  EXPECT_GT(gates(), 0);
  sh("scancel " + cancelled);
  wait_until("the gate has gone with its job", [&] { return gates() == 0; });

  const auto job = submit("--dws --gres=gpu:l4:1 -t 10", "echo ran");
  wait_for_output("scapacity why " + job, "queue");
  sandbox("broker kill");
  wait_until("the gate has given up on the broker", [&] { return gates() == 0; });
  EXPECT_EQ(job_field(job, "State"), "CONFIGURING");
  sandbox("broker start");
  sandbox("stock l4-flex 1");
  wait_for_state(job, "COMPLETED");
  EXPECT_EQ(output_of(job), "ran\n");
  EXPECT_EQ(job_field(job, "RestartCnt"), "0");
}

}  // namespace
}  // namespace capacity::e2e
