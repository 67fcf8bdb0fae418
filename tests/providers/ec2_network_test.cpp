#include <gmock/gmock.h>

#include "capacity/text.h"
#include "tests/providers/ec2_rows.h"

// Machines with several network cards.
namespace capacity::test::ec2_network {

using Phase = OrderView::Phase;
using testing::HasSubstr;
using testing::SizeIs;

// "CARD:TYPE" for each interface of the last launch.
std::string layout_sent(const Rig& rig) {
  auto sent = last_sent(rig, "RunInstances");
  std::vector<std::string> layout;
  for (int n = 1; sent.contains(fmt::format("NetworkInterface.{}.DeviceIndex", n)); ++n) {
    layout.push_back(sent[fmt::format("NetworkInterface.{}.NetworkCardIndex", n)] + ":" +
                     sent[fmt::format("NetworkInterface.{}.InterfaceType", n)]);
  }
  return join(layout, " ");
}

TEST(Ec2Network, ListsEveryPrivateAddressWithThePrimaryFirst) {
  Rig rig(ec2_on_demand());
  override_with(rig, R"({"NetworkInterfaces": [
      {"DeviceIndex": 0, "SecondaryPrivateIpAddressCount": 1},
      {"DeviceIndex": 1, "NetworkCardIndex": 1, "InterfaceType": "efa"},
      {"DeviceIndex": 0, "NetworkCardIndex": 2, "InterfaceType": "efa-only"}]})");
  const auto addresses = rig.views[rig.obtain(1)].machines.at(0).addresses;
  EXPECT_THAT(addresses, SizeIs(3));
  EXPECT_THAT(std::set(addresses.begin(), addresses.end()), SizeIs(3));
  EXPECT_EQ(addresses.at(0), *rig.running().begin());
}

TEST(Ec2Network, LaysEfaOutOnTheCardsThatTakeIt) {
  const struct {
    const char* type;
    int interfaces;
    const char* layout;
  } cases[] = {
      {"p5.4xlarge", 1, "0:efa"},
      {"p4d.24xlarge", 4, "0:efa 1:efa-only 2:efa-only 3:efa-only"},
      {"p5.48xlarge", 4, "0:efa 8:efa-only 16:efa-only 24:efa-only"},
      {"p6-b300.48xlarge", 2, "0:interface 1:efa-only 9:efa-only"},
      {"p6e-gb200.36xlarge", 4, "0:interface 1:efa-only 5:efa-only 9:efa-only 13:efa-only"}};
  for (const auto& c : cases) {
    for (const char* lists_types : {"yes", "no"}) {
      Rig rig(ec2_with_efa(c.type, c.interfaces));
      rig.control({"card-types", lists_types});
      EXPECT_TRUE(rig.until(rig.order(1), Phase::kGranted)) << c.type;
      EXPECT_EQ(layout_sent(rig), c.layout) << c.type;
    }
  }
}

TEST(Ec2Network, AMachineWithEveryEfaTakesOneAddress) {
  for (const auto& row : {ec2_with_efa("p5.48xlarge", 32), ec2_with_efa("p6-b300.48xlarge", 16)}) {
    Rig rig(row);
    rig.control({"subnet-size", "subnet-a", "2"});
    EXPECT_TRUE(rig.until(rig.order(2), Phase::kGranted));
  }
}

TEST(Ec2Network, MoreEfaThanTheTypeTakesIsRefusedWithTheMost) {
  for (const auto& [row, says] : {std::pair(ec2_with_efa("p6-b300.48xlarge", 17), "at most 16"),
                                  std::pair(ec2_with_efa("g5.xlarge", 1), "at most 0")}) {
    Rig rig(row);
    EXPECT_THAT(rig.findings(Finding::Level::kError), HasSubstr(says));
    EXPECT_THAT(why_refused(rig, 1).message, HasSubstr(says));
  }
}

TEST(Ec2Network, AFullSubnetIsALimitOfTheSitesAndNotAShortage) {
  Rig rig(ec2_on_demand());
  rig.control({"subnet-size", "subnet-a", "1"});
  const auto error = why_refused(rig, 2);
  EXPECT_EQ(error.kind, CloudError::Kind::kQuota);
  EXPECT_THAT(error.message, testing::AllOf(HasSubstr("subnet-a"), HasSubstr("larger subnet")));
}

TEST(Ec2Network, ATemplatesOwnInterfacesAreKeptAndPutInTheSourcesSubnet) {
  Rig rig(ec2_on_demand());
  rig.control({"template-cards", "main", "3"});
  EXPECT_EQ(rig.findings(Finding::Level::kError), "");
  EXPECT_THAT(rig.views[rig.obtain(1)].machines.at(0).addresses, SizeIs(3));
  EXPECT_EQ(layout_sent(rig), "0:efa 1:efa 2:efa");
  const standins::Fields third = {{"NetworkInterface.3.SubnetId", "subnet-a"},
                                  {"NetworkInterface.3.SecurityGroupId.1", "sg-template"},
                                  {"NetworkInterface.3.EnaSrdSpecification.EnaSrdEnabled", "true"}};
  EXPECT_THAT(last_sent(rig, "RunInstances"), testing::IsSupersetOf(third));

  rig.source.settings.values.erase("subnets");
  rig.restart();
  EXPECT_THAT(rig.views[rig.obtain(1)].machines.at(0).addresses, SizeIs(3));
  EXPECT_EQ(layout_sent(rig), "");
}

TEST(Ec2Network, ARepeatedLaunchKeepsItsInterfacesThoughTheTemplateChanges) {
  Rig rig(ec2_on_demand());
  rig.control({"template-cards", "main", "2"});
  rig.control({"lag", "30s"});
  rig.cloud->add_fault({standins::Fault::Kind::kLoseReply, "RunInstances"});
  const auto key = rig.order(2);
  ASSERT_TRUE(rig.until([&] { return rig.had_error(CloudError::Kind::kUnknown); }));
  rig.control({"template-cards", "main", "4"});
  rig.restart();
  ASSERT_TRUE(rig.until(key, Phase::kGranted));
  EXPECT_EQ(rig.calls("RunInstances").at(0).body, rig.calls("RunInstances").at(1).body);
}

}  // namespace capacity::test::ec2_network
