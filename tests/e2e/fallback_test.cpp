#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

// One pool with sources in two clouds.
constexpr const char* kMixedPool = R"(
[pool.b200]
cpus = 192
memory = "1900G"
gpu = "b200"
gpus = 8
max_machines = 4
rate = 9.00
keep_after_failure = 0

[pool.b200.semi_static]
max_machines = 1
short_job = "10m"
sources = ["g-now", "aws-now"]

[[pool.b200.source]]
name = "aws-now"
cloud = "aws"
kind = "on-demand"
zones = ["us-east-1a", "us-east-1b"]
subnets = ["subnet-a", "subnet-b"]
template = "slurm-b200"
instance_type = "p6-b200.48xlarge"
price = 100.00

[[pool.b200.source]]
name = "g-now"
cloud = "google"
kind = "on-demand"
zones = ["us-central1-a"]
template = "slurm-b200"
price = 120.00
rate = 3600.00

[[pool.b200.source]]
name = "g-queue"
cloud = "google"
kind = "dws"
zones = ["us-central1-a"]
template = "slurm-b200"
price = 60.00
wait = "2s"

[[pool.b200.source]]
name = "g-shared"
cloud = "google"
kind = "reservation"
reservation = "projects/owner/reservations/team"
zones = ["us-central1-a"]
template = "slurm-b200"
price = 80.00
)";

class Fallback : public SandboxTest {
 protected:
  void SetUp() override {
    SandboxTest::SetUp();
    up({.config = default_config() + kMixedPool});
  }

  std::string hold(const std::string& options) const {
    return submit("--gres=gpu:b200:8 -t 60 " + options, kUntilFinished);
  }

  void end(const std::string& job) const {
    finish(job);
    wait_for_state(job, "COMPLETED");
    wait_until_nothing_left();
  }

  bool is_on(const std::string& address) const {
    return (sandbox("machines") + " ").find(address + " ") != std::string::npos;
  }
};

TEST_F(Fallback, GoesThroughZonesAndThenCloudsAndWhyListsEachAttempt) {
  sandbox("control --cloud aws empty-zone aws-now us-east-1a");
  const auto first = hold("");
  wait_for_state(first, "RUNNING");
  EXPECT_THAT(lines_of(billable()),
              ElementsAre(AllOf(StartsWith("aws-now "), HasSubstr("us-east-1b"))));
  EXPECT_THAT(why(first),
              ContainsRegex("aws-now +us-east-1a +out of stock: InsufficientInstanceCapacity.*"
                            "aws-now +us-east-1b +granted"));

  sandbox("control --cloud aws quota aws-now 2");
  const auto second = hold("-N2");
  wait_for_state(second, "RUNNING");
  EXPECT_THAT(why(second), ContainsRegex("aws-now +us-east-1b +over quota: VcpuLimitExceeded.*"
                                         "g-now +us-central1-a +granted"));
  finish(first);
  end(second);
  EXPECT_EQ(machines_booted(), 3);
  // g-now has a rate of its own: 1.00 for each GPU-second.
  EXPECT_EQ(billed(second, "cost"), billed(second) + ".00");
}

TEST_F(Fallback, AQueueKeepsItsPlaceWhileTheNextSourceIsTriedAndTheLoserIsCancelled) {
  sandbox("stock g-queue 0");
  sandbox("stock aws-now 0");
  const auto job = hold("--capacity=g-queue,aws-now");
  wait_for_output("scapacity why " + job, "InsufficientInstanceCapacity");
  EXPECT_THAT(billable(), StartsWith("g-queue "));
  sandbox("stock aws-now 1");
  wait_for_state(job, "RUNNING");
  wait_until("the queued order is cancelled",
             [&] { return billable().find("g-queue") == std::string::npos; });
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(1));
  end(job);
  EXPECT_EQ(machines_booted(), 1);
}

TEST_F(Fallback, TwoSourcesThatGrantAtOnceLeaveOneWinnerAndNoLeak) {
  sandbox("stock g-queue 0");
  sandbox("fault --cloud aws hold RunInstances");
  const auto job = hold("--capacity=g-queue,aws-now -N2");
  wait_until("EC2 has launched", [&] { return machines_booted() == 2; });
  sandbox("broker kill");
  sandbox("fault clear");
  sandbox("stock g-queue 2");
  wait_until("both clouds have delivered", [&] { return machines_booted() == 4; });
  sandbox("broker start");
  wait_for_state(job, "RUNNING");
  wait_until("the loser is released", [&] { return lines_of(sandbox("machines")).size() == 2; });
  wait_until("one source is billed", [&] {
    return sh("capacity-sandbox billable " + dir() + " | cut -d' ' -f1 | sort -u | wc -l") == "1";
  });
  EXPECT_EQ(job_field(job, "RestartCnt"), "0");
  end(job);
  EXPECT_EQ(machines_booted(), 4);
}

TEST_F(Fallback, ReservationPoolNamesASharedGoogleReservation) {
  sandbox("stock g-shared 1");
  const auto first = hold("--reservation-pool=g-shared");
  wait_for_state(first, "RUNNING");
  EXPECT_THAT(
      calls("instances.bulkInsert").at(0).body,
      AllOf(HasSubstr("SPECIFIC_RESERVATION"), HasSubstr("projects/owner/reservations/team")));
  const auto second = hold("--reservation-pool=g-shared");
  wait_for_output("scapacity why " + second, "out of stock");
  EXPECT_EQ(machines_booted(), 1);
  finish(first);
  wait_for_state(second, "RUNNING");
  end(second);
}

TEST_F(Fallback, DownRetiresAMachineAtOnceInBothClouds) {
  for (const std::string source : {"aws-now", "g-now"}) {
    SCOPED_TRACE(source);
    const auto job = hold("--no-requeue --capacity=" + source);
    wait_for_state(job, "RUNNING");
    sh("scontrol update state=down reason=retire nodename=" + job_field(job, "NodeList"));
    wait_until_nothing_left();
    EXPECT_THAT(job_field(job, "State"), Not("RUNNING"));
  }
}

TEST_F(Fallback, DrainRetiresAWarmMachineAfterItsJobsInBothClouds) {
  for (const std::string source : {"g-now", "aws-now"}) {
    SCOPED_TRACE(source);
    const auto job = submit("--gres=gpu:b200:1 -t 5", kUntilFinished);
    wait_for_state(job, "RUNNING");
    EXPECT_THAT(why(job), HasSubstr("from " + source));
    const auto node = job_field(job, "NodeList");
    const auto address = address_of(node);
    sh("scontrol update state=drain reason=retire nodename=" + node);
    wait_for_output("sinfo -h -n " + node + " -o %T", "draining");
    EXPECT_TRUE(is_on(address));
    end(job);

    wait_for_output("sinfo -h -n " + node + " -o %T", "drained~");
    sh("scontrol update state=resume nodename=" + node);
    sandbox("stock g-now 0");
  }
  EXPECT_EQ(machines_booted(), 2);
}

TEST_F(Fallback, ASourceThatCouldNotReleaseGetsNoOrderEvenFromABrokerThatHasJustStarted) {
  sandbox("broker stop");
  sandbox("control deny compute.instanceGroupManagers.delete --cloud google");
  const auto stuck = submit("--dws --gres=gpu:a100:8 -t 90");
  const auto free = submit("--capacity=flex,gce-on-demand --gres=gpu:a100:8 -t 90");
  sandbox("broker start");
  wait_for_state(free, "COMPLETED");
  const std::string lack = "lack compute.instanceGroupManagers.delete";
  wait_for_output("scapacity why " + stuck, lack);
  EXPECT_THAT(sh("scapacity status"), testing::HasSubstr(lack));
  EXPECT_THAT(attempt("scapacity check | grep -m 1 'source flex'").output,
              testing::HasSubstr(lack + ", so it could not release"));
  EXPECT_THAT(calls("instanceGroupManagers.insert"), testing::IsEmpty());
  EXPECT_THAT(calls("instanceTemplates.insert"), testing::IsEmpty());
}

TEST_F(Fallback, OneMachineThatEc2WillNotTerminateStopsEverySourceWithThoseKeys) {
  sandbox("control deny ec2:TerminateInstances --cloud aws");
  EXPECT_THAT(attempt("scapacity check | grep 'source ec2-on-demand'").output,
              testing::HasSubstr("cannot say for ec2:TerminateInstances until there is a machine"));
  submit("--capacity=ec2-on-demand --gres=gpu:h100:8 -t 30");
  const std::string lack = "lack ec2:TerminateInstances";
  wait_for_output("scapacity status | grep '^team '", lack);
  wait_for_output("scapacity status | grep '^per-job '", lack);
  wait_for_output("scapacity why " + submit("--capacity=team,per-job --gres=gpu:h100:8 -t 30"),
                  lack);
  EXPECT_EQ(lines_of(sandbox("machines")).size(), 1U);
}

}  // namespace
}  // namespace capacity::e2e
