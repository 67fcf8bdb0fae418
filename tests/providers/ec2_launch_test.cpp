#include <gmock/gmock.h>

#include "capacity/text.h"
#include "tests/providers/ec2_rows.h"

namespace capacity::test {

INSTANTIATE_TEST_SUITE_P(Ec2, Conformance,
                         testing::Values(ec2_on_demand(), ec2_spot(), ec2_by_id(), ec2_open(),
                                         ec2_group(), ec2_per_job(), ec2_block(), ec2_by_role(),
                                         ec2_assuming(ec2_by_web_identity())),
                         row_name);

namespace ec2_launches {

using Phase = OrderView::Phase;
using Kind = CloudError::Kind;
using standins::Fault;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

std::vector<OrderKey> order_many(Rig& rig, int orders, int machines = 1) {
  std::vector<OrderKey> keys(orders);
  for (auto& key : keys) key = rig.order(machines);
  return keys;
}

// Until each is granted or gone. Returns how many were granted.
int settle(Rig& rig) {
  EXPECT_TRUE(rig.until([&] {
    return std::ranges::all_of(rig.orders, [&](const auto& entry) {
      return rig.views[entry.first].phase == Phase::kGranted;
    });
  }));
  return static_cast<int>(rig.orders.size());
}

void expect_never_throttled(const Rig& rig) {
  for (const auto& call : rig.cloud->calls()) EXPECT_NE(call.status, 503) << call.action;
}

TEST(Ec2Scale, AJobOf500MachinesTakesOneLaunchAndOneTermination) {
  Rig rig(ec2_on_demand());
  rig.control({"page-size", "100"});
  rig.obtain(500);
  EXPECT_THAT(rig.calls("RunInstances"), SizeIs(1));
  EXPECT_EQ(last_sent(rig, "RunInstances")["MinCount"], "500");
  EXPECT_TRUE(rig.release_all());
  EXPECT_THAT(rig.calls("TerminateInstances"), SizeIs(1));
  expect_never_throttled(rig);
}

TEST(Ec2Scale, TwoHundredOneMachineJobsShareTwoLaunches) {
  Rig rig(ec2_on_demand());
  const auto keys = order_many(rig, 200);
  EXPECT_EQ(settle(rig), 200);
  EXPECT_THAT(rig.calls("RunInstances"), SizeIs(2));
  std::set<std::string> addresses;
  for (const auto& key : keys) {
    ASSERT_THAT(rig.views[key].machines, SizeIs(1));
    addresses.insert(rig.views[key].machines[0].addresses.at(0));
  }
  EXPECT_EQ(addresses, rig.running());
  EXPECT_THAT(addresses, SizeIs(200));
  EXPECT_TRUE(rig.release_all());
  EXPECT_THAT(rig.calls("TerminateInstances"), SizeIs(1));
  expect_never_throttled(rig);
}

TEST(Ec2Scale, OrdersThatCannotShareALaunchArePacedInsideTheThrottle) {
  for (const auto& row : {ec2_on_demand(), ec2_per_job()}) {
    Rig rig(row);
    order_many(rig, 60, 2);
    EXPECT_EQ(settle(rig), 60);
    EXPECT_TRUE(rig.release_all());
    expect_never_throttled(rig);
  }
}

TEST(Ec2Scale, WaitsForTheInstanceBucketToo) {
  Rig rig(ec2_on_demand());
  order_many(rig, 2, 520);
  EXPECT_EQ(settle(rig), 2);
  expect_never_throttled(rig);
}

TEST(Ec2Batch, AShortageFailsOnlyTheOrdersThatDoNotFit) {
  const struct {
    Row row;
    std::vector<std::string> limit;
    Kind kind;
  } cases[] = {{ec2_on_demand(), {"quota", "main", "3"}, Kind::kQuota},
               {ec2_on_demand(), {}, Kind::kNoCapacity},
               {ec2_by_id(), {}, Kind::kNoCapacity}};
  for (const auto& c : cases) {
    Rig rig(c.row);
    c.limit.empty() ? rig.cloud->set_stock("main", 3) : void(rig.control(c.limit));
    order_many(rig, 40);
    EXPECT_EQ(settle(rig), 3);
    EXPECT_EQ(rig.boots(), 3);
    EXPECT_EQ(std::ranges::count(rig.errors, c.kind, &CloudError::kind), 37);
    EXPECT_LE(rig.calls("RunInstances").size(), 3U);
  }
}

TEST(Ec2Batch, ALargeOrderThatIsRefusedTakesNoSmallOneWithIt) {
  Rig rig(ec2_on_demand());
  rig.cloud->set_stock("main", 3);
  const auto large = rig.order(4);
  order_many(rig, 2);
  EXPECT_EQ(settle(rig), 2);
  EXPECT_FALSE(rig.orders.contains(large));
  EXPECT_EQ(rig.boots(), 2);
}

TEST(Ec2Batch, LaunchesOnceAndReleasesACancelledMemberAfterALostReply) {
  Rig rig(ec2_on_demand());
  rig.control({"lag", "30s"});
  const auto keys = order_many(rig, 15);
  rig.cloud->add_fault({Fault::Kind::kLoseReply, "RunInstances"});
  ASSERT_TRUE(rig.until([&] { return rig.had_error(Kind::kUnknown); }));
  rig.restart();
  rig.release(keys[13]);
  EXPECT_EQ(settle(rig), 14);
  EXPECT_EQ(rig.boots(), 15);
  EXPECT_THAT(rig.running(), SizeIs(14));
  EXPECT_EQ(rig.calls("RunInstances").at(0).body, rig.calls("RunInstances").at(1).body);
}

TEST(Ec2Batch, LeavesOutAMemberThatIsCancelledBeforeTheCall) {
  Rig rig(ec2_on_demand());
  const auto keys = order_many(rig, 3);
  rig.round();
  rig.release(keys[0]);
  EXPECT_EQ(settle(rig), 2);
  EXPECT_EQ(rig.boots(), 2);
}

TEST(Ec2Batch, EachOrderIsFoundAgainWithoutTheLedger) {
  Rig rig(ec2_on_demand());
  const auto keys = order_many(rig, 30);
  settle(rig);
  const auto before = std::exchange(rig.views, {});
  rig.orders.clear();
  rig.restart();
  rig.round();
  for (const auto& key : keys) {
    EXPECT_EQ(rig.views[key].machines.at(0).name, before.at(key).machines.at(0).name);
  }
  EXPECT_TRUE(rig.release_all());
}

TEST(Ec2Launch, ALostReplyLaunchesOnceEvenIfTheOverrideThenChangesOrBreaks) {
  for (const auto* next : {R"({"KeyName": "second"})", "{"}) {
    Rig rig(ec2_on_demand());
    override_with(rig, R"({"KeyName": "first"})");
    rig.control({"lag", "30s"});
    rig.cloud->add_fault({Fault::Kind::kLoseReply, "RunInstances"});
    const auto key = rig.order(2);
    ASSERT_TRUE(rig.until([&] { return rig.had_error(Kind::kUnknown); }));
    override_with(rig, next);
    EXPECT_TRUE(rig.until(key, Phase::kGranted)) << next;
    EXPECT_EQ(rig.boots(), 2);
  }
}

TEST(Ec2Launch, AnAcceptedLaunchThatEc2ThenEndsIsAShortage) {
  Rig rig(ec2_on_demand());
  rig.control({"fail-late", "main"});
  const auto error = why_refused(rig, 2);
  EXPECT_EQ(error.kind, Kind::kNoCapacity);
  EXPECT_THAT(error.message, HasSubstr("Server.InsufficientInstanceCapacity"));
  EXPECT_THAT(rig.cloud->resources(), IsEmpty());
}

TEST(Ec2Launch, UsesTheSubnetOfTheOrdersZoneInEachEfaInterface) {
  auto row = ec2_on_demand();
  row.source = R"(kind = "on-demand"
zones = ["us-east-1a", "us-east-1b"]
subnets = ["subnet-a", "subnet-b"]
security_groups = ["sg-efa"]
efa_interfaces = 4
template = "lt-0abc"
template_version = "7"
instance_type = "p4d.24xlarge")";
  Rig rig(row);
  const auto key = rig.order(2);
  rig.orders[key].zone = "us-east-1b";
  ASSERT_TRUE(rig.until(key, Phase::kGranted));
  const auto sent = last_sent(rig, "RunInstances");
  const standins::Fields expected = {{"LaunchTemplate.LaunchTemplateId", "lt-0abc"},
                                     {"LaunchTemplate.Version", "7"},
                                     {"Placement.AvailabilityZone", "us-east-1b"},
                                     {"NetworkInterface.1.DeviceIndex", "0"},
                                     {"NetworkInterface.4.DeviceIndex", "0"},
                                     {"NetworkInterface.4.NetworkCardIndex", "3"},
                                     {"NetworkInterface.4.InterfaceType", "efa-only"},
                                     {"NetworkInterface.4.SubnetId", "subnet-b"},
                                     {"NetworkInterface.4.SecurityGroupId.1", "sg-efa"}};
  EXPECT_THAT(sent, testing::IsSupersetOf(expected));
}

TEST(Ec2Launch, AVolumeThatOutlivesItsMachineBearsOurTag) {
  Rig rig(ec2_on_demand());
  rig.control({"keep", "main", "data"});
  rig.obtain(1);
  EXPECT_FALSE(rig.release_all());
  EXPECT_THAT(rig.cloud->resources(), testing::ElementsAre(HasSubstr("of install 7f3a9c1e")));
}

TEST(Ec2Launch, TheFirstSpotLaunchMakesItsRoleOrSaysHowTo) {
  Rig(ec2_spot()).obtain(1);
  Rig rig(ec2_spot());
  rig.control({"deny", "iam:CreateServiceLinkedRole"});
  const auto error = why_refused(rig, 1);
  EXPECT_EQ(error.kind, Kind::kPermanent);
  EXPECT_THAT(error.message, HasSubstr("aws iam create-service-linked-role"));
}

TEST(Ec2Release, AMachineThatPowersItselfOffIsTerminatedWithoutUs) {
  Rig rig(ec2_on_demand());
  rig.power_off(rig.views[rig.obtain(1)].machines.at(0).addresses.at(0));
  rig.pass(1min);
  EXPECT_THAT(rig.cloud->resources(), IsEmpty());
}

TEST(Ec2Release, AProtectedMachineHoldsUpNoOtherAndFailsNoOrder) {
  Rig rig(ec2_on_demand());
  const auto key = rig.obtain(4);
  const auto machines = rig.views[key].machines;
  rig.control({"protect", machines[1].name});
  rig.orders[key].unwanted = {machines[0].name, machines[1].name, machines[2].name};
  ASSERT_TRUE(rig.until([&] { return rig.running().size() == 2; }));
  EXPECT_THAT(rig.errors.at(0).message, HasSubstr("disableApiTermination"));
  EXPECT_EQ(rig.orders.at(key).goal, OrderSpec::Goal::kUp);
  rig.control({"unprotect", machines[1].name});
  EXPECT_TRUE(rig.release_all());
}

TEST(Ec2Release, AMachineWhoseTagsWereRemovedIsNotTakenForGone) {
  Rig rig(ec2_on_demand());
  const auto machine = rig.views[rig.obtain(1)].machines.at(0).name;
  rig.control({"untag", machine});
  for (int n = 0; n < 3; ++n) {
    rig.round();
    rig.pass(10min);
  }
  EXPECT_EQ(rig.states[machine], CloudMachine::State::kUp);
}

TEST(Ec2Release, AMachineThatIsNoLongerListedCountsAsGoneOnlyAfterAWhile) {
  Rig rig(ec2_on_demand());
  const auto machine = rig.views[rig.obtain(1)].machines.at(0).name;
  rig.control({"vanish", machine});
  rig.pass(2h);
  rig.round();
  EXPECT_EQ(rig.states[machine], CloudMachine::State::kUp);
  rig.pass(5min);
  rig.round();
  EXPECT_EQ(rig.states[machine], CloudMachine::State::kGone);
}

TEST(Ec2Release, AStoppedMachineIsOfNoUseAndIsTerminated) {
  Rig rig(ec2_on_demand());
  const auto machine = rig.views[rig.obtain(1)].machines.at(0).name;
  rig.control({"stop", machine});
  rig.round();
  EXPECT_EQ(rig.states[machine], CloudMachine::State::kEnding);
  EXPECT_TRUE(rig.release_all());
}

}  // namespace ec2_launches
}  // namespace capacity::test
