#include "tests/e2e/harness/sandbox.h"

// Jobs that change size or lose a node pay for what their own scripts saw.
namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Le;

constexpr const char* kThreeMachines = "-N3 --gres=gpu:l4:1 -t 10 ";
// `hold N` notes that the job has N GPUs from now on, and unless that is 0 waits five seconds.
constexpr const char* kHold =
    "hold() { date \"+%s $1\" >>held-$SLURM_JOB_ID; [ $1 = 0 ] || sleep 5; }\n"
    "resize() { scontrol update job=$SLURM_JOB_ID $1 >/dev/null; }\n";

class Resize : public SandboxTest {
 protected:
  std::string run(const std::string& options, const std::string& script) const {
    return submit(kThreeMachines + options, kHold + script);
  }
  // Slurm and the script read the clock at different moments, so each change may be seconds off.
  void expect_billed_as_held(const std::string& job) const {
    int sum = 0;
    int slack = 0;
    std::int64_t since = 0;
    int held = 0;
    for (const auto& line : lines_of(contents("held-" + job))) {
      const auto time = std::stoll(line);
      const int gpus = std::stoi(line.substr(line.find(' ')));
      sum += held * static_cast<int>(time - since);
      slack += std::abs(gpus - held);
      std::tie(since, held) = std::pair(time, gpus);
    }
    const auto bill = "sbill --job " + job;
    const auto seconds = std::stoi(sh(bill + " --format json | jq .total.gpu_seconds"));
    EXPECT_THAT(seconds, AllOf(Ge(sum - slack), Le(sum + 3 * slack))) << sh(bill);
  }
  void wait_for_last_row(const std::string& job, const std::string& state) const {
    wait_for_state(job, state);
    wait_for_output("sacct -X -D -n -o State -j " + job, state);
  }
};

TEST_F(Resize, ANodeThatWasHandedBackRunsJobAfterJob) {
  up();
  wait_for_state(run("-w l4-excl-[1-3]", "resize NumNodes=1"), "COMPLETED");
  for (int i = 0; i < 3; ++i) wait_for_state(submit("-w l4-excl-[1-3] -t 10"), "COMPLETED");
  wait_until_nothing_left();
  wait_until("no node is down", [&] { return sh("sinfo -h -R").empty(); });
}

TEST_F(Resize, AJobThatShrinksPaysForEachSize) {
  up();
  const auto twice =
      run("", "hold 3; resize NumNodes=2; hold 2; resize NumNodes=1; hold 1; hold 0");
  const auto by_list =
      run("", "hold 3; resize NodeList=$SLURMD_NODENAME; hold 1; hold 1; hold 0; exit 1");
  wait_for_last_row(twice, "COMPLETED");
  wait_for_last_row(by_list, "FAILED");
  for (const auto& job : {twice, by_list}) expect_billed_as_held(job);
  EXPECT_THAT(sh("sbill --job " + twice), HasSubstr("changed size"));
  wait_until_nothing_left();
}

TEST_F(Resize, ARunThatFollowsAShrunkOneIsBilledAndTheWaitBetweenThemIsNot) {
  up();
  const auto job = run("--requeue", R"(hold 3; hold 3
    if [ -z "$SLURM_RESTART_COUNT" ]; then
      resize NumNodes=2; hold 2; hold 0; scontrol requeue $SLURM_JOB_ID; sleep 60
    fi
    resize NodeList=$SLURMD_NODENAME; hold 1; hold 0)");
  wait_for_output("cat held-" + job, " 0");
  wait_for_state(job, "PENDING");
  sh("scontrol update job=" + job + " StartTime=now+15");
  wait_for_last_row(job, "COMPLETED");
  expect_billed_as_held(job);
}

TEST_F(Resize, AJobThatCarriesOnWithoutALostNodePaysForItUntilThen) {
  up();
  const auto job = run("--no-kill", R"(hold 3; hold 3
    scontrol show hostnames | tail -n 1 >victim
    until [ $(squeue -h -j $SLURM_JOB_ID -o %D) = 2 ]; do sleep 0.2; done
    hold 2; hold 0)");
  wait_for_output("cat victim", "l4");
  sandbox("control preempt " + address_of(sh("cat victim")) + " --cloud google");
  wait_for_last_row(job, "COMPLETED");
  expect_billed_as_held(job);
}

TEST_F(Resize, AJobThatTheLedgerLacksIsAnErrorUntilItIsWrittenOff) {
  up({.config = fmt::format("{}[billing]\ndirectory = '{}/books'\n", default_config(), work())});
  const auto job = submit("--gres=gpu:l4:1 -t 10", "sleep 2");
  wait_for_last_row(job, "COMPLETED");
  wait_until_nothing_left();
  sandbox("broker stop");
  sh("rm " + dir() + "/state/broker/ledger.db*");
  // Slurm forgets a job after MinJobAge. Until then the broker would find it again.
  sh("echo MinJobAge=2 >>$SLURM_CONF && scontrol reconfigure");
  wait_until("Slurm has forgotten the job", [&] {
    return attempt("scontrol show job " + job + " 2>&1").output.find("Invalid job id") !=
           std::string::npos;
  });
  sandbox("broker start");

  const std::string bill = "sbill --from $(date -d yesterday +%F)";
  wait_for_output(bill + " 2>&1", "error: job " + job + " is not billed");
  const auto refused = attempt(bill);
  EXPECT_EQ(refused.status, 1);
  const auto from = refused.errors.find("sbill credit");
  sh(refused.errors.substr(from, refused.errors.find('`', from) - from));
  EXPECT_THAT(sh(bill + " --format json | jq .total.site_fault_gpu_seconds"), ::testing::Ne("0"));
}

}  // namespace
}  // namespace capacity::e2e
