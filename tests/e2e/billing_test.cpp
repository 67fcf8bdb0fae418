#include "tests/e2e/harness/sandbox.h"

// One test for each kind of time on a bill.
namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Le;
using ::testing::Not;

constexpr const char* kLab = R"(
[pool.lab]
nodes = ["lab-1"]
class = "gpu"
cpus = 8
memory = "16G"
gpu = "t4"
gpus = 4
rate = 36
)";
// The month may turn during a test.
constexpr const char* kSbill = "sbill --from $(date -d yesterday +%F) ";

class Bill : public SandboxTest {
 protected:
  // A GPU-second of the pools lab and l4 costs a cent.
  void up_for_billing(const std::string& slurm_lines = "") {
    up({.config =
            fmt::format("{}{}[node]\nsample_interval = '1s'\n[billing]\ndirectory = '{}/books'\n",
                        replaced(default_config(), "rate = 0.80", "rate = 36"), kLab, work()),
        .slurm_lines = slurm_lines});
  }
  int seconds(const std::string& job, const std::string& kind = "") const {
    return std::stoi(billed(job, kind + (kind.empty() ? "" : "_") + "gpu_seconds"));
  }
  int cents(const std::string& job) const {
    return std::stoi(replaced(billed(job, "cost"), ".", ""));
  }
  int elapsed(const std::string& job) const { return std::stoi(accounted(job, "ElapsedRaw")); }
  // A number from the JSON report.
  double report(const std::string& options, const std::string& filter) const {
    return std::stod(
        sh(kSbill + options + " --format json | jq " + shell_quoted(filter + " // 0")));
  }
  void wait_for_seconds(const std::string& job, const std::string& kind, int least) const {
    wait_until("sacct has job " + job, [&] { return attempt("sbill --job " + job).status == 0; });
    wait_until("job " + job + " has " + kind + " time",
               [&] { return report("--job " + job, ".total." + kind + "_gpu_seconds") >= least; });
  }
  double paid_for(const std::string& time, const std::string& column = "gpu_seconds") const {
    return report(
        "", fmt::format("([.clouds[].items[] | select(.time == \"{}\").{}] | add)", time, column));
  }
  // A loss is dated to the last look that saw the machine. Each source has looks of its own.
  void wait_for_next_look(const std::string& job) const {
    const auto said = why(job);
    const auto source = said.substr(said.find("cap-"), 14);
    const auto now = std::chrono::system_clock::now().time_since_epoch() / 1us;
    wait_until("the broker has looked again", [&] {
      return std::ranges::any_of(calls("instances.list"), [&](const CloudCall& call) {
        return call.unix_micros > now && call.target.find(source) != std::string::npos;
      });
    });
  }
  std::string running(const std::string& options, const std::string& script = kUntilFinished) {
    auto job = submit(options, script);
    wait_for_state(job, "RUNNING");
    wait_for_output("sacct -X -n -o State -j " + job, "RUNNING");
    return job;
  }
};

TEST_F(Bill, WaitingIsChargedToNobody) {
  up_for_billing();
  sandbox("stock l4-flex 0");
  const auto cancelled = submit("--gres=gpu:l4:1 -t 10");
  const auto served = submit("--gres=gpu:l4:1 -t 10", "sleep 2");
  sh("scontrol update nodename=lab-1 state=drain reason=full");
  const auto pending = submit("-p lab --gres=gpu:2 -t 10");
  for (const auto& job : {cancelled, served}) wait_until_queued(job);
  wait_for_output("sacct -X -n -o State -j " + served, "RUNNING");
  wait_for_seconds(served, "waiting", 5);
  EXPECT_EQ(report("", ".total.gpu_seconds"), 0);

  sh("scancel " + cancelled + " " + pending);
  sandbox("stock l4-flex 1");
  wait_for_state(served, "COMPLETED");
  EXPECT_GT(elapsed(cancelled), 0);
  for (const auto& job : {cancelled, pending}) {
    EXPECT_EQ(cents(job), 0);
    EXPECT_GT(seconds(job, "waiting"), 0);
  }
  EXPECT_THAT(cents(served), AllOf(Ge(2), Le(elapsed(served))));
}

TEST_F(Bill, OneGpuWithMostOfASharedMachinesMemoryPaysForThatShare) {
  up_for_billing();
  const auto job = running("--dws --gres=gpu:a100:1 --mem=496128M -t 10");  // three quarters
  wait_until_chargeable(job);
  finish(job);
  EXPECT_GT(seconds(job), 0);
  EXPECT_EQ(6 * seconds(job, "held"), 5 * seconds(job));
  EXPECT_THAT(sh("sbill --job " + job), HasSubstr("held (memory)"));
  EXPECT_EQ(report("--no-broker --job " + job, ".total.gpu_seconds"), 6 * elapsed(job));
}

TEST_F(Bill, AJobThatIsPutOnHoldWhileItRunsIsStillBilled) {
  up_for_billing();
  const auto held = running("-p lab --gres=gpu:1 -t 10");
  const auto suspended = running("-p lab --gres=gpu:1 -t 10");
  wait_until_chargeable(suspended);
  sh("scontrol hold " + held + " " + suspended + "; scontrol suspend " + suspended);
  wait_for_output("sacct -X -n -o State -j " + suspended, "SUSPENDED");
  finish(held);
  const int ran = elapsed(held);
  EXPECT_EQ(cents(held), ran);
  EXPECT_GT(report("--by job", "(.rows[] | select(.job == \"" + suspended + "\").gpu_seconds)"), 0);
}

TEST_F(Bill, WorkingAndIdleTimeCostTheSameAndTimeWithNoSampleIsUnknown) {
  up_for_billing();
  const auto job = running("-p lab --gres=gpu:2 -t 10");
  wait_for_seconds(job, "used", 4);
  sandbox("gpu all unknown");
  wait_for_seconds(job, "unknown", 16);
  EXPECT_EQ(report("", ".total.idle_gpu_seconds"), 0);
  sandbox("gpu all load 0");
  wait_for_seconds(job, "idle", 4);
  finish(job);
  EXPECT_EQ(cents(job), 2 * elapsed(job));
  EXPECT_THAT(attempt(kSbill).errors, HasSubstr("stood idle"));
  EXPECT_THAT(sh("sbill --job " + job),
              AllOf(HasSubstr("Meter on lab-1: prolog 2"), HasSubstr("GPU-seconds were idle")));
}

TEST_F(Bill, AJobsOwnErrorIsChargedWithAWarning) {
  up_for_billing();
  const auto job = submit("--gres=gpu:l4:1 -t 10", "sleep 2; exit 1");
  EXPECT_GE(seconds(job, "job_error"), 2);
  EXPECT_EQ(cents(job), seconds(job, "job_error"));
  const auto bill = attempt(kSbill);
  EXPECT_EQ(bill.status, 0);
  EXPECT_THAT(bill.errors, HasSubstr("their own error"));
}

TEST_F(Bill, NodeFailuresFailedBootsAndOutagesAreTheSites) {
  up_for_billing();
  sandbox("boot fail 1");
  const auto unbooted = submit("--no-requeue --gres=gpu:l4:1 -t 10");
  EXPECT_EQ(cents(unbooted), 0);
  const auto failed = running("--no-requeue --gres=gpu:l4:1 -t 10");
  const auto excused = running("-p lab --gres=gpu:1 -t 10");
  for (const auto& job : {failed, excused}) wait_for_seconds(job, "used", 6);
  wait_for_next_look(failed);
  sandbox("poweroff " + address_of(job_field(failed, "NodeList")));
  finish(excused);
  EXPECT_EQ(accounted(failed, "State"), "NODE_FAIL");
  EXPECT_GT(cents(excused), 0);

  sh("sbill credit --outage --pool lab --from $(date -d yesterday +%F) --to $(date -d tomorrow "
     "+%F) --reason 'no scratch'");
  for (const auto& job : {failed, excused}) {
    EXPECT_EQ(cents(job), 0);
    EXPECT_GE(seconds(job, "site_fault"), 2);
  }
  EXPECT_GT(paid_for("site fault (failed boot)"), 0);
  EXPECT_GT(paid_for("site fault (node failure)", "paid"), 0);
}

TEST_F(Bill, GpusThatAUserLocksOrAWindowHoldsAreHeld) {
  up_for_billing();
  sandbox("gpu all load 0");
  sh("scapacity window add demo --pool l4 --machines 1 --accounts team --from now --for 1h");
  const auto exclusive = submit("--capacity-mode=exclusive --gres=gpu:a100:2 -t 10", "sleep 3");
  const auto locking = submit("--exclusive=user --gres=gpu:a100:1 -t 10", "sleep 3");
  EXPECT_GE(seconds(exclusive), 8 * 3);
  EXPECT_EQ(seconds(exclusive, "held"), seconds(exclusive) / 8 * 6);
  EXPECT_GE(seconds(locking), 8 * 3);
  EXPECT_EQ(seconds(locking, "held"), seconds(locking) / 8 * 7);

  const auto keeping = submit("--keep=10 --dws --gres=gpu:a100:8 -t 90 -A vision");
  accounted(keeping, "State");
  wait_for_seconds(keeping, "held", 8 * 2);
  EXPECT_THAT(sh("sbill --job " + keeping), HasSubstr("held (kept)"));
  wait_until("the window is billed", [&] {
    return report("", R"((.rows[] | select(.account == "team" and .cost > 0).held_gpu_seconds))") >
           0;
  });
}

TEST_F(Bill, OverheadIsTheSitesAndExplainsWhatWasPaidAndNotCharged) {
  up_for_billing();
  const auto job = submit("--gres=gpu:a100:2 -t 10", "sleep 2");
  EXPECT_THAT(seconds(job), AllOf(Ge(2 * 2), Le(2 * elapsed(job))));
  for (const char* time :
       {"overhead (boot)", "overhead (warm and idle)", "overhead (unused reservation)"}) {
    wait_until(time, [&] { return paid_for(time, "paid") > 0; });
    EXPECT_EQ(paid_for(time, "charged"), 0);
  }
  // The machine costs 16.00 an hour for its 8 GPUs.
  const auto* google = R"(.clouds[] | select(.cloud == "google"))";
  EXPECT_NEAR(report("", fmt::format("({} | .paid - .gpu_seconds * 2 / 3600)", google)), 0, 0.001);
  EXPECT_NEAR(report("", fmt::format("({} | .charged)", google)), seconds(job) * 2.5 / 3600, 1e-5);
  EXPECT_THAT(sh(std::string(kSbill) + "--paid"), HasSubstr("overhead (boot)"));
}

TEST_F(Bill, APreemptedRunPaysUntilItsMachineWasLost) {
  up({.config = replaced(default_config(), "name = \"l4-flex\"", R"(name = "cheap"
cloud = "google"
kind = "spot"
zones = ["us-central1-a"]
template = "slurm-l4"
price = 0.20
[[pool.l4.source]]
name = "l4-flex")")});
  const auto job = running("--no-requeue --capacity=cheap --gres=gpu:l4:1 -t 10");
  // The bill opens later once the prolog's record has arrived.
  wait_for_output("sbill --job " + job, "prolog 2");
  wait_until("it has run", [&] { return report("--job " + job, ".total.gpu_seconds") >= 4; });
  wait_for_next_look(job);
  sandbox("control preempt " + address_of(job_field(job, "NodeList")) + " --cloud google");
  EXPECT_THAT(seconds(job), AllOf(Ge(3), Le(elapsed(job))));
  EXPECT_THAT(sh("sbill --job " + job), HasSubstr("preempted"));
}

TEST_F(Bill, OrdinaryJobsComeToWhatSreportSays) {
  // sreport stops at the full hour that is nearest to now, so Slurm runs where that one is to come.
  setenv("TZ", fmt::format("XYZ-0:{}", (100 - std::time(nullptr) / 60 % 60) % 60).c_str(), 1);
  const std::shared_ptr<void> zone(nullptr, [](void*) { unsetenv("TZ"); });
  up_for_billing();
  sh("sacctmgr -i add account vision,speech && sacctmgr -i add user $(id -un) "
     "account=vision,speech");
  wait_for_output("scontrol show assoc_mgr flags=assoc accounts=speech",
                  "UserName=" + sh("id -un"));
  const std::vector<std::string> jobs{
      submit("-p lab --gres=gpu:3 -t 10 -A vision", "srun sleep 3"),
      submit("-p lab --gres=gpu:t4:1 -t 10 -A speech", "sleep 2; false"),
      submit("-p lab --gres=gpu:2 -t 10 -A speech", "sleep 4"),
      submit("-t 10 -A vision", "sleep 1")};
  for (const auto& job : jobs) accounted(job, "State");
  // slurmdbd can have a short job's end before its start.
  wait_for_output(fmt::format("TZ=UTC {}--by job --format csv | grep -c '^[0-9]' || true", kSbill),
                  "3");
  // Slurm adds up only whole hours, unless it is given an end.
  const std::string from = "$(date -d '-2 hours' +%FT%H:00:00)";
  const std::string to = "$(date -d '+2 hours' +%FT%H:00:00)";
  sh("sacctmgr -i rollup " + from + " " + to);
  const auto theirs = sh(fmt::format(
      "sreport -nP -t seconds -T gres/gpu cluster AccountUtilizationByUser start={} end={} "
      "format=Accounts,Used,Login | grep -E '^(vision|speech).*[|]$' | cut -d '|' -f 1,2 | tr '|' "
      ", | sort",
      from, to));
  EXPECT_THAT(theirs, HasSubstr("vision,"));
  EXPECT_EQ(sh(fmt::format("TZ=UTC {}--format csv | tail -n +2 | cut -d , -f 1,2 | grep -v '^,'",
                           kSbill)),
            theirs);
}

TEST_F(Bill, WithoutTheBrokerCloudJobsAreNamedAndTheRestIsBilled) {
  up_for_billing();
  const auto cloud = submit("--gres=gpu:l4:1 -t 10 -A vision", "sleep 2");
  const auto own = submit("-p lab --gres=gpu:1 -t 10 -A speech", "sleep 2");
  const auto own_row = fmt::format("speech,{},", elapsed(own));
  for (const auto& job : {own, cloud}) billed(job);
  sandbox("broker kill");
  const auto bill = attempt(std::string(kSbill) + "--format csv");
  EXPECT_EQ(bill.status, 1);
  EXPECT_THAT(bill.errors, HasSubstr("job " + cloud + " is not billed"));
  EXPECT_THAT(bill.output,
              AllOf(HasSubstr(own_row), Not(HasSubstr("vision,1")), Not(HasSubstr("vision,2"))));
  // As on a cluster with nothing of ours.
  EXPECT_THAT(
      sh(std::string("env -u CAPACITY_CONF ") + kSbill + "--config <(echo [billing]) --format csv"),
      AllOf(HasSubstr(own_row), HasSubstr(fmt::format("vision,{},", elapsed(cloud)))));
}

TEST_F(Bill, UsersSeeOnlyWhatSlurmLetsThem) {
  SKIP_UNLESS_ROOT();
  up_for_billing("PrivateData=cloud,jobs");
  sh("echo PrivateData=jobs >> " + dir() + "/etc/slurmdbd.conf");
  sandbox("slurmdbd stop");
  sandbox("slurmdbd start");
  // Slurm shows no job at all to a user with no account.
  sh(
      fmt::format("sacctmgr -i add account vision,secret && sacctmgr -i add user {} account=vision "
                  "&& sacctmgr -i add user {} account=secret",
                  kUser1, kUser2));
  const auto mine = submit("--gres=gpu:l4:1 -t 10", "sleep 2", kUser1);
  const auto theirs = submit("--keep=10 --gres=gpu:l4:1 -t 10 -A secret", "sleep 2", kUser2);
  const auto row = fmt::format("{},{},", kUser1, seconds(mine));
  accounted(theirs, "State");
  wait_for_seconds(theirs, "held", 1);
  const auto bill = sh(std::string(kSbill) + "--by user --format csv", kUser1);
  EXPECT_THAT(bill, HasSubstr(row));
  EXPECT_THAT(bill, Not(HasSubstr(kUser2)));
  EXPECT_THAT(attempt(std::string(kSbill) + "--paid", kUser1).errors, HasSubstr("admins"));
}

}  // namespace
}  // namespace capacity::e2e
