#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

constexpr const char* kTeam = "cr-0123456789abcdef0";
constexpr const char* kGroup = "arn:aws:resource-groups:us-east-1:111122223333:group/gpus";

std::string source(const std::string& name, const std::string& kind, const std::string& more = {}) {
  return fmt::format(R"(
[[pool.h100.source]]
name = "{}"
cloud = "aws"
kind = "{}"
zones = ["us-east-1a"]
template = "slurm-h100"
instance_type = "p5.48xlarge"
price = 40.00
{}
)",
                     name, kind, more);
}

class Ec2 : public SandboxTest {
 protected:
  std::string hold(const std::string& options) const {
    return submit("--gres=gpu:h100:8 -t 60 " + options, kUntilFinished);
  }

  // What is billable while the job runs. Nothing is left once it has ended.
  std::vector<std::string> run_through(const std::string& job) const {
    wait_for_state(job, "RUNNING");
    auto lines = lines_of(billable());
    finish(job);
    wait_for_state(job, "COMPLETED");
    wait_until_nothing_billable();
    return lines;
  }

  void control(const std::string& words) const { sandbox("control --cloud aws " + words); }
};

TEST_F(Ec2, WithTeamFullAJobThatNamedItWaitsAndOneThatDidNotFallsThrough) {
  up();
  const auto filling = hold("--reservation-pool=team -N2");
  wait_for_state(filling, "RUNNING");
  EXPECT_THAT(lines_of(billable()),
              AllOf(SizeIs(2), Each(AllOf(StartsWith("team "), HasSubstr(kTeam)))));

  const auto named = hold("--reservation-pool=team");
  wait_for_output("scapacity why " + named, "ReservationCapacityExceeded");
  EXPECT_EQ(machines_booted(), 2);
  EXPECT_THAT(calls("CreateCapacityReservation"), IsEmpty());

  const auto unnamed = hold("");
  wait_for_state(unnamed, "RUNNING");
  EXPECT_THAT(why(unnamed), HasSubstr("from per-job"));
  finish(unnamed);
  finish(filling);
  wait_for_state(named, "RUNNING");
  EXPECT_THAT(why(named), HasSubstr("from team"));
  run_through(named);
}

TEST_F(Ec2, LaunchesIntoAnOpenReservationAndOneInAPlacementGroup) {
  up({.config = default_config() + source("open", "reservation") +
                source("near", "reservation", R"(reservation = "cr-near"
placement_group = "fast"
subnets = ["subnet-a"]
security_groups = ["sg-efa"]
efa_interfaces = 32)")});
  EXPECT_THAT(run_through(hold("--reservation-pool=open")),
              AllOf(SizeIs(1), Each(AllOf(StartsWith("open "), HasSubstr(" in cr-")))));
  EXPECT_THAT(run_through(hold("--reservation-pool=near -N2")),
              AllOf(SizeIs(2), Each(HasSubstr(" in cr-near"))));
  EXPECT_THAT(calls("RunInstances").back().body,
              HasSubstr("NetworkInterface.32.InterfaceType=efa-only"));
}

TEST_F(Ec2, AReservationAddedToAGroupIsUsedWithNoRestart) {
  up({.config = default_config() +
                source("group", "reservation", fmt::format("resource_group = \"{}\"", kGroup))});
  const auto job = hold("--reservation-pool=group -N3");
  wait_for_output("scapacity why " + job, "ReservationCapacityExceeded");
  EXPECT_EQ(machines_booted(), 0);
  control("add-reservation group cr-more 1");
  control(fmt::format("set-reservation cr-more group {}", kGroup));
  EXPECT_THAT(run_through(job),
              AllOf(SizeIs(3), Each(HasSubstr(" in cr-")), Contains(HasSubstr("cr-more"))));
}

TEST_F(Ec2, AMachineThatAFullGroupLaunchesOutsideIsReleasedAndNeverRunsTheJob) {
  put("overrides.json",
      fmt::format(
          R"({{"h100": {{"group": {{"CapacityReservationSpecification": {{"CapacityReservationTarget":
                     {{"CapacityReservationResourceGroupArn": "{}"}}}}}}}}}})",
          kGroup));
  up({.config =
          default_config() +
          source("group", "reservation",
                 fmt::format("resource_group = \"{}\"\noverrides_file = \"{}/overrides.json\"",
                             kGroup, work()))});
  sandbox("fault --cloud aws delay RunInstances");
  const auto job = hold("--reservation-pool=group");
  wait_until("the launch is on its way", [&] { return !calls("RunInstances").empty(); });
  control("set-reservation group size 0");
  sandbox("fault clear");
  wait_for_output("scapacity why " + job, "outside it");
  wait_until_nothing_billable();
  EXPECT_EQ(job_field(job, "State"), "CONFIGURING");
  // It may have been terminated before it booted.
  EXPECT_THAT(calls("RunInstances"), SizeIs(1));
  EXPECT_THAT(calls("TerminateInstances"), Not(IsEmpty()));
  control("set-reservation group size 1");
  EXPECT_THAT(run_through(job), AllOf(SizeIs(1), Each(HasSubstr(" in cr-"))));
}

TEST_F(Ec2, AJobsOwnReservationComesFirstAndAShortOneBootsNothing) {
  up();
  sandbox("stock per-job 2");
  const auto job = hold("--reservation-pool=per-job -N3");
  wait_for_output("scapacity why " + job, "InsufficientInstanceCapacity");
  EXPECT_THAT(calls("RunInstances"), IsEmpty());
  EXPECT_EQ(billable(), "");
  sandbox("stock per-job 3");
  EXPECT_THAT(run_through(job), AllOf(Contains(HasSubstr(" in cr-")).Times(3),
                                      Contains(StartsWith("per-job reservation")).Times(1)));
  EXPECT_THAT(calls("CreateCapacityReservation").back().body,
              AllOf(HasSubstr("InstanceMatchCriteria=targeted"), HasSubstr("EndDateType=limited")));
  EXPECT_EQ(machines_booted(), 3);
}

TEST_F(Ec2, ACapacityBlockStartsNoJobThatWouldRunIntoItsEnd) {
  up({.config =
          default_config() + source("block", "capacity-block", R"(reservation = "cr-block")")});
  control("set-reservation block ends-in 3h");
  const auto too_long = hold("--reservation-pool=block -t 160");
  wait_for_output("scapacity why " + too_long, "too soon");
  EXPECT_THAT(run_through(hold("--reservation-pool=block -t 120")),
              AllOf(SizeIs(1), Each(HasSubstr("in cr-block"))));
  EXPECT_EQ(job_field(too_long, "State"), "CONFIGURING");
  EXPECT_EQ(machines_booted(), 1);
  EXPECT_THAT(calls("PurchaseCapacityBlock"), IsEmpty());
}

TEST_F(Ec2, ACapacityBlockIsBoughtOnlyWhenAnAdminConfirms) {
  SKIP_UNLESS_ROOT();
  up({.config = default_config() + source("block", "capacity-block")});
  const std::string add =
      "scapacity window add retrain --pool h100 --machines 2 --accounts root --sources block "
      "--from now+3d --for 8h --book";
  const auto unconfirmed = attempt(add + " </dev/null");
  EXPECT_THAT(unconfirmed.output + unconfirmed.errors, HasSubstr("cannot be cancelled"));
  EXPECT_NE(attempt(add + " --yes", kUser1).status, 0);
  EXPECT_THAT(calls("PurchaseCapacityBlock"), IsEmpty());
  sh(add + " --yes");
  EXPECT_THAT(calls("PurchaseCapacityBlock"), SizeIs(1));
  EXPECT_THAT(sh("scapacity window list"), HasSubstr("guaranteed"));
  EXPECT_EQ(billable(), "");
}

TEST_F(Ec2, APreemptedSpotJobMovesOnAfterRepeatedLossesAndPaysForNoSecondTwice) {
  up({.config = default_config() + source("ec2-spot", "spot")});
  const auto job = submit("--capacity=spot,ec2-on-demand --gres=gpu:h100:8 -t 60",
                          "touch run-${SLURM_RESTART_COUNT:-0}; " + std::string(kUntilFinished));
  for (const auto* run : {"run-0", "run-1"}) {
    wait_for_output("ls", run);
    EXPECT_THAT(why(job), HasSubstr("from ec2-spot"));
    control("preempt " + address_of(job_field(job, "NodeList")));
  }
  wait_for_output("ls", "run-2");
  EXPECT_THAT(why(job), HasSubstr("from ec2-on-demand"));
  run_through(job);
  EXPECT_EQ(machines_booted(), 3);

  accounted(job, "State");
  EXPECT_EQ(sh("sacct -nPXD -o State -j " + job), "NODE_FAIL\nNODE_FAIL\nCOMPLETED");
  const auto ran = sh("sacct -nXD -o ElapsedRaw -j " + job + " | awk '{s += $1} END {print s}'");
  EXPECT_LE(std::stoi(billed(job)), 8 * std::stoi(ran));
  EXPECT_THAT(sh("sinfo -h -p h100-excl -O GresUsed"), Not(HasSubstr(":8")));
}

TEST_F(Ec2, ALostReplyLaunchesOnceEvenWithAnotherZoneAtHand) {
  up({.config = default_config() + replaced(source("wide", "on-demand"), R"("us-east-1a")",
                                            R"("us-east-1a", "us-east-1b")")});
  control("lag 5s");
  sandbox("fault --cloud aws lose-reply RunInstances --count 2");
  EXPECT_THAT(run_through(hold("--capacity=wide,team -N2")),
              AllOf(SizeIs(2), Each(HasSubstr("us-east-1a"))));
  EXPECT_EQ(machines_booted(), 2);

  const auto before = calls("RunInstances").size();
  sandbox("fault --cloud aws hold RunInstances");
  const auto job = hold("--capacity=wide,team -N2");
  wait_until("EC2 has launched", [&] { return calls("RunInstances").size() > before; });
  sandbox("broker kill");
  sandbox("fault clear");
  sandbox("broker start");
  EXPECT_THAT(run_through(job), SizeIs(2));
  EXPECT_EQ(machines_booted(), 4);
}

TEST_F(Ec2, AnOverridesFileIsReadAgainAndABrokenOneLaunchesNothing) {
  const auto write = [&](const std::string& key) {
    put("overrides.json",
        R"({"queue1": {"p5": {"UserData": "hunter2", "KeyName": ")" + key + "\"}}}");
  };
  write("first");
  up({.config = default_config() + source("custom", "on-demand",
                                          fmt::format(R"(queue = "queue1"
compute_resource = "p5"
overrides_file = "{}/overrides.json")",
                                                      work()))});
  run_through(hold("--capacity=custom"));
  put("overrides.json", R"({"queue2": {}})");
  const auto job = hold("--capacity=custom");
  wait_for_output("scapacity why " + job, "matches no source");
  EXPECT_EQ(machines_booted(), 1);
  write("second");
  run_through(job);
  EXPECT_THAT(sh("scapacity log"),
              AllOf(HasSubstr(R"("KeyName":"first")"), HasSubstr(R"("KeyName":"second")")));
  EXPECT_EQ(
      attempt("grep -r -e hunter2 -e aHVudGVyMg -e secret/ -e session/ " + dir() + "/log").output,
      "");
  EXPECT_THAT(sh("scapacity log"), Not(HasSubstr("UserData")));
}

TEST_F(Ec2, CheckNamesABadReservationWhichDisablesOnlyItsSource) {
  up();
  EXPECT_THAT(sh("scapacity check"), HasSubstr("has 2 of 2 free"));
  control("set-reservation team zone us-east-1c");
  const auto check = attempt("scapacity check");
  EXPECT_EQ(check.status, 1);
  EXPECT_THAT(check.output, HasSubstr(R"(set zones = ["us-east-1c"])"));
  EXPECT_EQ(machines_booted(), 0);
  EXPECT_THAT(run_through(hold("")), Each(StartsWith("per-job ")));
}

}  // namespace
}  // namespace capacity::e2e
