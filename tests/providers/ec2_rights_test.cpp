#include <gmock/gmock.h>

#include "base/json.h"
#include "capacity/text.h"
#include "providers/ec2/api.h"
#include "tests/providers/ec2_rows.h"

// What EC2 says of our rights, and what still works with the policy and orders of the first
// release.
namespace capacity::test::ec2_rights {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

std::vector<std::string> names(Rig& rig, const std::function<bool(const Right&)>& chosen) {
  // That refills the rate limit, which a dry run would otherwise wait for.
  rig.pass(10s);
  const auto rights = rig.provider->rights().value();
  EXPECT_TRUE(std::ranges::is_partitioned(rights, &Right::releases));
  std::vector<std::string> found;
  for (const auto& right : rights) {
    if (chosen(right)) found.push_back(right.name);
  }
  return found;
}

std::vector<std::string> missing(Rig& rig) {
  return names(rig, [](const Right& right) { return !right.held; });
}

std::vector<Row> every_kind() {
  const std::string grouped = R"(placement_group = "fast")";
  return {ec2_on_demand(grouped), ec2_spot(), ec2_group(), ec2_per_job(grouped), ec2_block()};
}

TEST(Ec2Rights, EachActionOfThePolicyIsAskedForAndAskingChangesNothing) {
  // EC2 has no dry run for these, or judges them as a part of another call.
  const std::set<std::string> unasked = {"ec2:CreateTags", "iam:PassRole",
                                         "iam:CreateServiceLinkedRole",
                                         "servicequotas:GetServiceQuota"};
  for (const auto& row : every_kind()) {
    SCOPED_TRACE(row.name);
    Rig rig(row);
    EXPECT_THAT(missing(rig), IsEmpty());
    rig.obtain(2);
    const auto before = rig.cloud->resources();
    std::set<std::string> granted;
    const auto policy = Json::parse(rig.connection->policy({rig.source})->json);
    for (const auto& statement : policy.at("Statement")) {
      for (const auto& action : statement.at("Action").get<std::vector<std::string>>()) {
        if (!unasked.contains(action)) granted.insert(action);
      }
    }
    EXPECT_THAT(names(rig, &Right::held), testing::UnorderedElementsAreArray(granted));
    EXPECT_EQ(rig.cloud->resources(), before);
  }
}

TEST(Ec2Rights, EachThatIsTakenAwayIsTheOneReportedAndCheckDoesNotRepeatIt) {
  for (const auto& row : every_kind()) {
    Rig rig(row);
    rig.obtain(2);
    auto actions = names(rig, &Right::held);
    actions.insert(actions.end(), {"iam:PassRole", "ec2:CreateTags"});
    for (const auto& action : actions) {
      SCOPED_TRACE(row.name + " " + action);
      ASSERT_TRUE(rig.cloud->enforce(rig.connection->policy({rig.source})->json));
      rig.control({"deny", action});
      EXPECT_THAT(missing(rig), ElementsAre(action));
      rig.pass(10s);
      for (const auto& finding : rig.provider->check())
        EXPECT_THAT(finding.what, Not(HasSubstr(action)));
    }
  }
}

TEST(Ec2Rights, ThoseThatReleaseAreAskedOnlyOfSomethingThatIsOurs) {
  Rig rig(ec2_per_job());
  rig.control({"stranger", "main"});
  EXPECT_THAT(names(rig, &Right::releases),
              ElementsAre("ec2:DescribeInstances", "ec2:DescribeCapacityReservations"));
  rig.obtain(1);
  EXPECT_THAT(names(rig, &Right::releases),
              ElementsAre("ec2:TerminateInstances", "ec2:CancelCapacityReservation",
                          "ec2:DescribeInstances", "ec2:DescribeCapacityReservations"));
}

TEST(Ec2Rights, AreNotGuessedWhileEc2Fails) {
  Rig rig(ec2_on_demand());
  rig.obtain(1);
  for (const auto kind : {standins::Fault::Kind::kFail, standins::Fault::Kind::kThrottle}) {
    rig.cloud->add_fault({kind, "TerminateInstances.DryRun"});
    EXPECT_FALSE(rig.provider->rights());
  }
}

TEST(Ec2Rights, AreKnownThoughAnotherProcessHasJustEmptiedTheLaunchBucket) {
  Rig rig(ec2_on_demand());
  rig.cloud->add_fault({standins::Fault::Kind::kThrottle, "RunInstances.DryRun", 2});
  EXPECT_THAT(names(rig, &Right::held), Contains("ec2:RunInstances"));
}

TEST(Ec2Rights, OneThatStopsAReleaseIsReportedThoughALaterQuestionFails) {
  Rig rig(ec2_on_demand());
  rig.obtain(1);
  rig.control({"deny", "ec2:TerminateInstances"});
  rig.cloud->add_fault({standins::Fault::Kind::kFail, "DescribeInstances.DryRun"});
  EXPECT_THAT(names(rig, [](const Right&) { return true; }), ElementsAre("ec2:TerminateInstances"));
}

TEST(Ec2Upgrade, TheFirstReleasesPolicyStillLaunchesAndReleases) {
  for (const auto& row : every_kind()) {
    SCOPED_TRACE(row.name);
    Rig rig(row);
    rig.control({"deny", "ec2:DescribeImages"});
    rig.control({"deny", "iam:CreateServiceLinkedRole"});
    rig.control({"spot-role", "yes"});
    rig.obtain(2);
    EXPECT_THAT(missing(rig), ElementsAre("ec2:DescribeImages"));
    EXPECT_THAT(names(rig, &Right::releases), Not(Contains("ec2:DescribeImages")));
    EXPECT_EQ(rig.findings(Finding::Level::kError), "");
    EXPECT_TRUE(rig.release_all());
    EXPECT_THAT(rig.errors, IsEmpty());
  }
}

TEST(Ec2Upgrade, ALaunchThatTheFirstReleaseAnnouncedIsRepeatedAsItWasSent) {
  Rig rig(ec2_with_efa("p5.48xlarge", 2));
  rig.control({"lag", "30s"});
  const auto key = rig.order(2);
  rig.orders[key].progress = Json{
      {"version", 1},
      {"stage", "announced"},
      {"attempts", 1},
      {"token", "t-1"},
      {"batch",
       Json::array({key.value})}}.dump();
  const auto sent = standins::decode_form(
      "ClientToken=t-1&DisableApiTermination=false&InstanceInitiatedShutdownBehavior=terminate&"
      "InstanceType=p5.48xlarge&LaunchTemplate.LaunchTemplateName=slurm-gpu&"
      "LaunchTemplate.Version=%24Latest&MaxCount=2&MinCount=2&"
      "NetworkInterface.1.DeleteOnTermination=true&NetworkInterface.1.DeviceIndex=0&"
      "NetworkInterface.1.SecurityGroupId.1=sg-efa&NetworkInterface.1.InterfaceType=efa&"
      "NetworkInterface.1.NetworkCardIndex=0&NetworkInterface.1.SubnetId=subnet-a&"
      "NetworkInterface.2.DeleteOnTermination=true&NetworkInterface.2.DeviceIndex=1&"
      "NetworkInterface.2.SecurityGroupId.1=sg-efa&NetworkInterface.2.InterfaceType=efa&"
      "NetworkInterface.2.NetworkCardIndex=1&NetworkInterface.2.SubnetId=subnet-a&"
      "Placement.AvailabilityZone=us-east-1a&TagSpecification.1.ResourceType=instance&"
      "TagSpecification.1.Tag.1.Key=slurm-capacity:install&TagSpecification.1.Tag.1.Value=7f3a9c1e&"
      "TagSpecification.1.Tag.2.Key=slurm-capacity:orders-1&TagSpecification.1.Tag.2.Value=" +
      key.value +
      "&TagSpecification.1.Tag.3.Key=slurm-capacity:source&TagSpecification.1.Tag.3.Value=main");
  ASSERT_TRUE(ec2::Api(rig.context).call("RunInstances", FormFields(sent.begin(), sent.end())));
  ASSERT_TRUE(rig.until(key, OrderView::Phase::kGranted));
  EXPECT_EQ(rig.calls("RunInstances").at(1).status, 200);
  EXPECT_EQ(rig.boots(), 2);
  EXPECT_TRUE(rig.release_all());
}

}  // namespace capacity::test::ec2_rights
