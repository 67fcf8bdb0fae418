#include "capacity/text.h"
#include "system/clock.h"
#include "tests/e2e/harness/sandbox.h"

// Jobs that Slurm has allocated, and that wait for the cloud.
namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

constexpr const char* kSpot = R"(
[[pool.l4.source]]
name = "spot"
cloud = "google"
kind = "spot"
zones = ["us-central1-a"]
template = "slurm-l4"
price = 0.30
rate = 3600
)";

class Waiting : public SandboxTest {
 protected:
  // The id of the one job with that name.
  std::string job_named(const std::string& name) const {
    std::string job;
    wait_until(name + " is submitted",
               [&] { return !(job = sh("squeue -h -o %i -n " + name)).empty(); });
    return job;
  }

  void wait_for_why(const std::string& job, const std::string& part) const {
    wait_for_output("scapacity why " + job, part);
  }
};

TEST_F(Waiting, ADeadlineIsNeverPassed) {
  up();
  sandbox("stock l4-flex 0");
  const auto rigid = submit("--gres=gpu:l4:1 -t 1 --deadline=now+80");
  const auto supple =
      submit("--gres=gpu:l4:1 -t 10 --time-min=2 --deadline=now+610", kUntilFinished);
  wait_for_state(rigid, "CANCELLED");
  EXPECT_THAT(why(rigid), AllOf(HasSubstr("before its --deadline"), HasSubstr("It never started")));
  sandbox("stock l4-flex 8");
  wait_for_state(supple, "RUNNING");
  EXPECT_LE(job_field(supple, "EndTime"), job_field(supple, "Deadline"));
  EXPECT_EQ(billed(rigid), "0");
  finish(supple);
  wait_until_nothing_left();
}

TEST_F(Waiting, AClientThatHasGoneLeavesNoJob) {
  up();
  sandbox("stock l4-flex 0");
  for (const std::string client : {"srun", "salloc", "srun-stays"}) {
    start(client,
          fmt::format("echo $BASHPID >{0}.pid; exec {1} -J {0} --gres=gpu:l4:1 -t 10 echo ran",
                      client, client.substr(0, client.find('-'))));
    // The gate has looked at the client by the time that it has told it something.
    wait_for_output("cat " + client + ".out", "queue");
  }
  for (const std::string client : {"srun", "salloc"}) {
    const auto job = job_named(client);
    sh("kill -KILL $(cat " + client + ".pid)");
    wait_for_state(job, "CANCELLED");
    EXPECT_THAT(why(job), HasSubstr("the srun or salloc that waited for it has gone"));
  }
  sandbox("stock l4-flex 8");
  EXPECT_EQ(wait_for_status("srun-stays"), 0);
  EXPECT_THAT(contents("srun-stays.out"), Not(HasSubstr("error")));
  wait_until_nothing_left();
  EXPECT_EQ(machines_booted(), 1);
}

TEST_F(Waiting, ClientsOutwaitSlurmsOwnPatience) {
  // Left alone, Slurm 22.05's clients would give up after 5 x (1 + 1) seconds.
  up({.slurm_lines = "ResumeTimeout=1\nSuspendTimeout=1\n"});
  sandbox("stock l4-flex 0");
  const auto since = wall_clock();
  for (const std::string client : {"srun", "salloc"})
    start(client, client + " --gres=gpu:l4:1 -t 10 true");
  wait_until("they have waited twice as long", [&] { return wall_clock() > since + 20s; });
  sandbox("stock l4-flex 8");
  EXPECT_EQ(wait_for_status("srun"), 0) << contents("srun.out");
  EXPECT_EQ(wait_for_status("salloc"), 0) << contents("salloc.out");
}

TEST_F(Waiting, AnOnDemandJobOvertakesThoseThatOnlyWaitInDws) {
  up({.config = replaced(default_config(), "max_machines = 16", "max_machines = 4")});
  sandbox("stock flex 0");
  const auto array = submit("--dws --gres=gpu:a100:8 -t 4:00:00 --array=1-6");
  wait_until_queued(array + "_4");
  EXPECT_THAT(why(array),
              StartsWith("Array " + array + " has 6 tasks: 2 pending, 4 waiting for machines."));
  const auto job = submit("--capacity=gce-on-demand --gres=gpu:a100:8 -t 60", kUntilFinished);
  wait_for_state(job, "RUNNING");
  EXPECT_THAT(lines_of(sh("squeue -h -t CF -o %i")), SizeIs(3));
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(4)) << "the other three keep their place";
  sh("scancel " + array + " " + job);
  wait_until_nothing_left();
}

TEST_F(Waiting, JobsThatCanNeverStartAreHeldWithTheReason) {
  up({.config = default_config() + "[budget.account.small]\nmonthly = 300\n",
      .slurm_lines = "PartitionName=team Nodes=l4-excl-[1-2]\n"});
  const auto wide = submit("--reservation-pool=team -N3 --gres=gpu:8 -t 60");
  const auto dear = submit("-A small --dws --gres=gpu:a100:8 -t 5-0");
  const auto listed = submit("-A small -p site,a100 --gres=gpu:a100:8 -t 5-0");
  const auto borrower = submit("-p team --gres=gpu:1 -t 5");
  const auto grown = submit("-H --gres=gpu:a100:1 -t 5");
  sh(fmt::format("scontrol update job={0} NumNodes=2 && scontrol release {0}", grown));
  wait_for_why(wide, "is held: it needs 3 machines and the whole reservation team has only 2");
  wait_for_why(dear,
               "is held: this could cost $2400.00, and the whole monthly budget of account small");
  wait_for_why(listed, "is held: this could cost");
  wait_for_why(borrower, "is held: its partition team has cloud nodes but is not a pool's");
  wait_for_why(grown, "is held: a100-semi runs one-node jobs only");

  // The advice works, and the larger job is quoted anew before anything is ordered.
  sh(fmt::format("scontrol update job={0} partition=a100-excl && scontrol release {0}", grown));
  wait_for_why(grown, "is held: Slurm gave it more than it was quoted for");
  EXPECT_EQ(machines_booted(), 0);
  sh("scontrol release " + grown);
  wait_for_state(grown, "COMPLETED");
  for (const auto& job : {wide, dear, listed, borrower}) {
    EXPECT_EQ(job_field(job, "State"), "PENDING");
    EXPECT_LE(std::stoi(job_field(job, "RestartCnt")), 1);
  }
}

TEST_F(Waiting, JobsWithNoRealAccountShareOneBudget) {
  SKIP_UNLESS_ROOT();
  up({.config = default_config() + "[budget]\nper_account = 1\n", .flags = "--no-broker"});
  sh("sacctmgr -i add account real");
  sandbox("broker start");
  const std::string options = "--gres=gpu:l4:1 -t 60";
  const auto first = submit(options, kUntilFinished, kUser1);
  wait_for_state(first, "RUNNING");
  for (const auto* account : {"", " -A made-up", " -A another"}) {
    wait_for_why(submit(options + account, "true", kUser2),
                 "jobs with no account that Slurm knows has spent");
  }
  EXPECT_THAT(sh("scapacity status", kUser2), ContainsRegex("\\(none\\) +\\$1.00"));
  wait_for_state(submit(options + " -A real"), "COMPLETED");
}

TEST_F(Waiting, MaxCostCoversARunThatRestartsOnAWarmMachine) {
  up({.config = replaced(default_config(), "rate = 2.50", "rate = 450")});
  const auto job = submit("--gres=gpu:a100:8 -t 1 --max-cost=61", kUntilFinished);
  wait_until_chargeable(job);
  wait_until("it has cost more than its ceiling leaves", [&] {
    return ::testing::Value(why(job), ContainsRegex("has cost about \\$([3-9]|[0-9][0-9])"));
  });
  sh("scontrol requeue " + job);
  wait_for_why(job, "which is over its --max-cost of $61.00");
}

TEST_F(Waiting, APreemptedJobIsToldInItsOutput) {
  up({.config = default_config() + kSpot});
  const auto job =
      submit("--capacity=spot --gres=gpu:l4:1 -t 10 --open-mode=append", kUntilFinished);
  wait_until_chargeable(job);
  sandbox("control preempt " + address_of(job_field(job, "NodeList")) + " --cloud google");
  sandbox("broker reload");
  wait_for_output("cat slurm-" + job + ".out", "was started again, because machine");
  EXPECT_THAT(output_of(job), HasSubstr("was preempted by the cloud"));
  EXPECT_THAT(why(job), HasSubstr("was preempted by the cloud"));
  EXPECT_THAT(sh("sbill --paid"), Not(HasSubstr("failed boot")));
}

TEST_F(Waiting, AJobWhoseNodeAnAdminSetsDownGetsAnotherMachineAndIsToldWhy) {
  // With the sandbox's 2, the node's next answer undoes the DOWN.
  up({.slurm_lines = "ReturnToService=1"});
  const auto job = submit("--gres=gpu:l4:1 -t 10", kUntilFinished);
  wait_until_chargeable(job);
  sandbox("stock l4-flex 0");
  sh("scontrol update state=down reason=smoke node=" + job_field(job, "NodeList"));
  wait_until_queued(job);
  EXPECT_THAT(why(job), HasSubstr("was set DOWN (smoke)"));
  sh("scancel " + job);
  wait_until_nothing_left();
}

TEST_F(Waiting, WhyExplainsTheComponentThatKeepsTheOthersWaiting) {
  up();
  sandbox("stock l4-flex 0");
  const auto job = submit("--gres=gpu:a100:8 -t 60 : --gres=gpu:l4:1 -t 60");
  wait_for_why(job + "+0", "for the machines of its other components");
  wait_for_why(job, "l4-flex, us-central1-a: out of stock");
}

TEST_F(Waiting, WhyIsShortFirstAndInLocalTime) {
  up();
  sandbox("stock flex 0");
  const auto job = submit("--dws --gres=gpu:a100:8 -t 12:00:00", kUntilFinished);
  wait_for_why(job, "expected");
  const auto lines = lines_of(sh("TZ=Asia/Kathmandu scapacity why " + job));
  const auto expected =
      sh("TZ=Asia/Kathmandu date +%R -d @$(scapacity why --json " + job + " | jq .expected)");
  EXPECT_THAT(lines.at(0), ContainsRegex("^Job 1 has waited [0-9]+s in Google's queue \\(flex, "
                                         "us-central1-a: out of stock, expected ([-0-9]+ )?" +
                                         expected + "\\)\\.$"));
  EXPECT_THAT(lines.at(1), StartsWith("flex says: ZONE_RESOURCE_POOL_EXHAUSTED"));
  EXPECT_EQ(lines.at(2), "It was quoted at most $240.00 a run. Nothing is billed until it starts.");

  const auto theirs = submit("-p site --begin=now+1hour");
  EXPECT_THAT(why(theirs),
              StartsWith("Job " + theirs + " is pending in partition site (BeginTime)."));
  EXPECT_THAT(attempt("scapacity why 999").errors, HasSubstr("check the id"));
}

}  // namespace
}  // namespace capacity::e2e
