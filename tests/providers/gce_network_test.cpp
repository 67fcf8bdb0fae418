#include <gmock/gmock.h>

#include "providers/shared/json_fields.h"
#include "tests/providers/gce_rows.h"

// Where machines are placed, and how they are connected.
namespace capacity::test::gce_network {

using Level = Finding::Level;
using Phase = OrderView::Phase;
using testing::HasSubstr;
using testing::IsEmpty;

// A template's interfaces, each in a subnet of its own.
std::string interfaces(int gvnic, int rdma = 0) {
  Json list;
  for (int n = 0; n < gvnic + rdma; ++n) {
    list.push_back({{"nicType", n < gvnic ? "GVNIC" : "MRDMA"},
                    {"subnetwork", fmt::format("regions/us-central1/subnetworks/net-{}", n)}});
  }
  return list.dump();
}

TEST(GceNetwork, ADwsGroupTakesTheWorkloadPolicyOfItsRegion) {
  Rig rig(gce_compact());
  rig.obtain(2);
  EXPECT_EQ(
      Json::parse(rig.calls("instanceGroupManagers.insert").at(0).body)["resourcePolicies"],
      Json({{"workloadPolicy", "projects/research/regions/us-central1/resourcePolicies/close"}}));
  EXPECT_TRUE(rig.release_all());
}

TEST(GceNetwork, ChecksTheWorkloadPolicy) {
  Rig rig(gce_compact());
  EXPECT_EQ(rig.findings(Level::kError), "");
  EXPECT_THAT(rig.findings(Level::kWarning), HasSubstr("A4 and A3 Ultra"));
  for (const auto& [name, says] : {std::pair("typo", "is not in us-central1"),
                                   std::pair("compact", "is not a workload policy")}) {
    rig.source.settings.values["workload_policy"] = name;
    rig.restart();
    EXPECT_THAT(rig.findings(Level::kError), HasSubstr(says));
    EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
    EXPECT_THAT(rig.cloud->resources(), IsEmpty());
  }
}

TEST(GceNetwork, ReportsEveryInterfacesAddressWithTheFirstFirst) {
  for (const auto& row : {gce_dws(), gce_on_demand()}) {
    Rig rig(row);
    rig.control({"template", "/networkInterfaces", interfaces(5)});
    const auto addresses = rig.views[rig.obtain(1)].machines.at(0).addresses;
    EXPECT_EQ(std::set(addresses.begin(), addresses.end()).size(), 5U);
    EXPECT_EQ(addresses.at(0), *rig.running().begin());
  }
}

TEST(GceNetwork, ChecksTheTemplatesInterfaces) {
  const struct {
    std::string interfaces;
    Level level;
    const char* says;
  } cases[] = {
      {interfaces(1), Level::kOk, "the full network of a3-highgpu-8g has 5 GVNIC"},
      {interfaces(5), Level::kOk, "has the 5 GVNIC interfaces"},
      {interfaces(3), Level::kWarning, "has 3 GVNIC interfaces, but"},
      {interfaces(2, 8), Level::kError, "an RDMA network lies in one zone"},
      {interfaces(0, 1), Level::kError, "Slurm cannot use"},
      {R"([{"stackType": "IPV6_ONLY"}])", Level::kError, "Slurm cannot use"},
      {R"([{"networkIP": "10.0.0.5"}])", Level::kError, "fixed address 10.0.0.5"},
      {R"([{"subnetwork": "regions/us-central1/subnetworks/a"},
           {"subnetwork": "regions/us-central1/subnetworks/a"}])",
       Level::kError, "two interfaces"},
  };
  Rig rig(gce_on_demand());
  for (const auto& c : cases) {
    rig.control({"template", "/networkInterfaces", c.interfaces});
    EXPECT_THAT(rig.findings(c.level), HasSubstr(c.says)) << c.interfaces;
  }
}

TEST(GceNetwork, AZoneOutsideTheSubnetsRegionIsNamedBeforeAnythingIsMade) {
  for (const auto& row : {gce_dws(), gce_on_demand()}) {
    Rig rig(row);
    rig.source.zones = {"us-east1-b", "us-central1-a"};
    rig.restart();
    EXPECT_THAT(rig.findings(Level::kError), HasSubstr("us-east1-b is not in us-central1"));
    EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
    EXPECT_THAT(rig.errors.at(0).message, HasSubstr("one source for each region"));
    EXPECT_THAT(rig.changes, IsEmpty());

    rig.cloud->add_source(rig.pool, rig.source);
    EXPECT_EQ(rig.findings(Level::kError), "") << "a template with no subnet serves both";
    rig.obtain(1);
  }
}

TEST(GceNetwork, SaysWhoseGrantASharedVpcLacks) {
  Rig rig(gce_dws());
  rig.control({"template", "/networkInterfaces/0/subnetwork",
               R"("projects/host/regions/us-central1/subnetworks/slurm")"});
  EXPECT_THAT(rig.findings(Level::kOk), HasSubstr("@cloudservices.gserviceaccount.com"));
  EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
  EXPECT_EQ(rig.errors.at(0).kind, CloudError::Kind::kPermanent);
  EXPECT_THAT(rig.errors.at(0).message, HasSubstr("roles/compute.networkUser"));
  rig.control({"share-subnets"});
  rig.obtain(1);
}

}  // namespace capacity::test::gce_network
