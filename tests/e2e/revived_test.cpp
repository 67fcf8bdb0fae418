#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using Revived = SandboxTest;

// slurmctld saves its jobs and its nodes apart, so a kill can leave files of different ages.
TEST_F(Revived, AJobOnANodeThatIsOffIsRequeued) {
  up();
  const auto while_stopped = [&](const std::string& script) {
    sandbox("slurmctld stop");
    sh("state=" + dir() + "/state/slurm; " + script);
    sandbox("slurmctld start");
  };
  while_stopped("cp -a $state/node_state .");
  const auto job = submit(kOneL4, kUntilFinished);
  wait_for_state(job, "RUNNING");
  wait_until_chargeable(job);
  while_stopped("cp -a $state saved");
  finish(job);
  wait_until_nothing_left();

  while_stopped("cp -a saved/. node_state $state");
  ASSERT_EQ(job_field(job, "State"), "RUNNING");
  ASSERT_EQ(sh("sinfo -h -o %T -n " + job_field(job, "NodeList")), "allocated~");
  wait_until(
      "it is requeued", [&] { return job_field(job, "RestartCnt") == "1"; }, 2 * kPatience);
  EXPECT_EQ(machines_booted(), 1);
}

}  // namespace
}  // namespace capacity::e2e
