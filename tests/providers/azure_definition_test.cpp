#include <gmock/gmock.h>

#include "providers/shared/json_fields.h"
#include "tests/providers/azure_rows.h"
#include "tests/providers/overrides_file.h"

// What goes into the VMs that we create.
namespace capacity::test::azure_definition {

using Level = Finding::Level;
using Phase = OrderView::Phase;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

constexpr const char* kCreate = "virtualMachines.createOrUpdate";

Json last_definition(const Rig& rig) { return Json::parse(rig.calls(kCreate).back().body); }

void set_security_type(Rig& rig, const std::string& type) {
  rig.control(
      {"image", "/properties/features", R"([{"name": "SecurityType", "value": ")" + type + "\"}]"});
}

TEST(AzureImage, GetsTheSecurityTypeThatItDemands) {
  const struct {
    const char* feature;
    const char* sent;
    const char* version = "";
  } cases[] = {{"TrustedLaunch", "TrustedLaunch"},
               {"TrustedLaunch", "TrustedLaunch", "/versions/1.0.0"},
               {"ConfidentialVM", "ConfidentialVM"},
               {"TrustedLaunchSupported", ""}};
  for (const auto& c : cases) {
    Rig rig(azure_created());
    rig.source.settings.values["image"] = rig.source.settings.get("image") + c.version;
    apply_azure_settings(rig);
    set_security_type(rig, c.feature);
    rig.obtain(1);
    const auto profile = json_at(last_definition(rig), "properties", "securityProfile");
    EXPECT_EQ(text_at(profile, "securityType"), c.sent);
    EXPECT_NE(json_at(profile, "uefiSettings", "secureBootEnabled"), true)
        << "it would keep out a GPU driver that is not signed";
  }
}

TEST(AzureImage, FromTheMarketplaceGetsItsPlan) {
  Rig rig(azure_created());
  rig.control({"image", "/properties/purchasePlan",
               R"({"name": "hpc", "publisher": "maker", "product": "linux"})"});
  rig.obtain(1);
  EXPECT_EQ(text_at(last_definition(rig), "plan", "publisher"), "maker");
}

TEST(AzureImage, WhoseDefinitionMayNotBeReadIsStillUsed) {
  Rig rig(azure_created());
  ASSERT_TRUE(rig.cloud->enforce(R"([{"AssignableScopes": ["/"], "Actions": ["*"],
      "NotActions": ["Microsoft.Compute/galleries/images/read"]}])"));
  rig.obtain(1);
  EXPECT_THAT(rig.errors, IsEmpty());
}

TEST(AzureImage, CheckSaysWhetherItTakesAKey) {
  Rig rig(azure_created());
  rig.control({"image", "/properties/osState", R"("Specialized")"});
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("remove ssh_public_key"));
  rig.control({"image", "/properties/osState", R"("Generalized")"});
  rig.source.settings.values.erase("ssh_public_key");
  rig.restart();
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("set ssh_public_key"));
}

TEST(AzureInfiniBand, JoinsTheVmsOfEveryOrderOfASourceWithAnAvailabilitySet) {
  Rig rig(azure_created());
  EXPECT_THAT(rig.findings(Level::kWarning), HasSubstr("set availability_set"));
  use_availability_set(rig);
  EXPECT_EQ(rig.findings(Level::kWarning) + rig.findings(Level::kError), "");
  rig.obtain(2);
  rig.obtain(1);
  std::set<std::string> fabrics;
  for (const auto& address : rig.running()) fabrics.insert(rig.control({"fabric", address}));
  EXPECT_THAT(fabrics, SizeIs(1));
  EXPECT_THAT(rig.calls(kCreate).back().body, HasSubstr(R"("enableAcceleratedNetworking":true)"));
  EXPECT_TRUE(rig.release_all());
}

TEST(AzureInfiniBand, CheckNamesASetThatCannotHoldTheVms) {
  Rig rig(azure_created());
  use_availability_set(rig);
  rig.control({"availability-set", "/location", R"("westus")"});
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("is in westus"));
  rig.control({"availability-set", "/location", R"("EastUS")"});
  rig.control({"availability-set", "/sku/name", R"("Classic")"});
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("takes no managed disks"));
  rig.source.settings.values["availability_set"] = std::string("typo");
  rig.restart();
  ASSERT_TRUE(rig.cloud->enforce(rig.connection->policy({rig.source})->json));
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("has no availability set typo"));
}

TEST(AzureConfig, RefusesWhatAzureWould) {
  const struct {
    Row row;
    const char* more;
    const char* says;
  } cases[] = {
      {azure_created(), R"(availability_set = "ib")", "not both"},
      {azure_created(), R"(availability_set = "/subscriptions/s")", "the name of"},
      {azure_spot(), R"(availability_set = "ib")", "Azure puts no Spot VM in"},
      {azure_created(), R"(overrides_file = "vm.json")", "must be an absolute path"},
  };
  for (const auto& c : cases) {
    auto row = c.row;
    row.source += std::string("\n") + c.more;
    EXPECT_THAT([&] { const Rig rig(row); },
                testing::ThrowsMessage<std::runtime_error>(HasSubstr(c.says)));
  }
}

TEST(AzureOverrides, AreMergedIntoTheVmAndReadAgainForEachOrder) {
  Rig rig(azure_created());
  write_body_overrides(rig,
                       "\xEF\xBB\xBF{\r\n"
                       R"("tags": {"team": "vision"}, "properties": {
      "storageProfile": {
        "osDisk": {"diskSizeGB": 256, "managedDisk": {"storageAccountType": "Premium_LRS"}},
        "dataDisks": [{"lun": 0, "createOption": "Empty", "diskSizeGB": 1024}]},
      "osProfile": {"customData": "c2VjcmV0"}}})"
                       "\r\n");
  const auto key = rig.obtain(2);
  const auto vm = last_definition(rig);
  EXPECT_EQ(json_at(vm, "properties", "storageProfile", "osDisk"), Json::parse(R"({
      "createOption": "FromImage", "deleteOption": "Delete", "diskSizeGB": 256,
      "managedDisk": {"storageAccountType": "Premium_LRS"}})"));
  EXPECT_EQ(text_at(vm, "properties", "osProfile", "customData"), "c2VjcmV0");
  EXPECT_EQ(text_at(vm, "tags", "team"), "vision");
  EXPECT_EQ(text_at(vm, "tags", "slurm-capacity-order"), key.value);
  EXPECT_THAT(rig.changes, testing::Each(Not(HasSubstr("c2VjcmV0"))));

  write_body_overrides(rig, R"({"tags": {"team": "speech"}})");
  rig.obtain(1);
  EXPECT_EQ(text_at(last_definition(rig), "tags", "team"), "speech");
  EXPECT_TRUE(rig.release_all()) << "the data disks go with their VMs";
}

TEST(AzureOverrides, NameACapacityReservationThatTheRoleMustThenReach) {
  Rig rig(azure_created());
  const std::string group =
      "/subscriptions/sub-1/resourceGroups/r/providers/Microsoft.Compute/capacityReservationGroups/"
      "g";
  write_body_overrides(
      rig, R"({"properties": {"capacityReservation": {"capacityReservationGroup": {"id": ")" +
               group + R"("}}}})");
  EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
  EXPECT_THAT(rig.errors.at(0).message, HasSubstr("capacityReservationGroups/deploy/action"));

  auto roles = Json::parse(rig.connection->policy({rig.source})->json);
  roles.push_back(
      {{"AssignableScopes", Json::array({group})},
       {"Actions", Json::array({"Microsoft.Compute/capacityReservationGroups/deploy/action"})}});
  ASSERT_TRUE(rig.cloud->enforce(roles.dump()));
  rig.obtain(1);
  EXPECT_THAT(rig.calls(kCreate).back().body, HasSubstr(group));
}

TEST(AzureOverrides, AddInterfacesThatGoWithTheVm) {
  Rig rig(azure_created());
  write_body_overrides(rig, R"({"properties": {"networkProfile": {"networkInterfaceConfigurations":
      [{}, {"properties": {"enableAcceleratedNetworking": true}}]}}})");
  const auto addresses = rig.views[rig.obtain(1)].machines.at(0).addresses;
  ASSERT_THAT(addresses, SizeIs(2));
  EXPECT_THAT(rig.running(), testing::ElementsAre(addresses[0]));
  EXPECT_TRUE(rig.release_all());
}

TEST(AzureOverrides, ABrokenFileLaunchesNothingAndBlocksNoRelease) {
  Rig rig(azure_created());
  rig.obtain(1);
  const std::pair<std::string, const char*> cases[] = {
      {"", "not JSON"},
      {R"({"properties": {"osProfile": {"customData": "hunter2)", "not JSON"},
      {"[]", "must hold a JSON object"},
      {R"({"tags": {}, "tags": {}})", R"(has the key "tags" twice)"},
      {std::string(40, '[') + std::string(40, ']'), "nested more than"},
      {R"({"location": "westus"})", "location cannot be overridden"},
      {R"({"tags": {"Slurm-Capacity-Order": "x"}})", "tags.Slurm-Capacity-Order cannot be"},
      {R"({"tags": null})", "tags must be an object"},
      {R"({"tags": []})", "tags must be an object"},
      {R"({"Tags": {}})", "Tags must be spelt tags"},
      {R"({"properties": {"hardwareProfile": {"VMSIZE": "big"}}})", "VMSIZE cannot be"},
      {R"({"properties": {"priority": "Spot"}})", "properties.priority cannot be"},
      {R"({"properties": {"storageProfile": {"osDisk": {"deleteOption": null}}}})",
       "osDisk.deleteOption cannot be"},
      {R"({"properties": {"storageProfile": {"dataDisks": {}}}})", "dataDisks must be a list"},
      {R"({"properties": {"storageProfile": {"dataDisks": [{"managedDisk": {"id": "x"}}]}}})",
       "dataDisks.0.managedDisk.id cannot be"},
      {R"({"properties": {"osProfile": {"customData": "#!/bin/sh hunter2"}}})", "must be base64"},
  };
  for (const auto& [text, says] : cases) {
    write_body_overrides(rig, text);
    EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted)) << text;
    ASSERT_THAT(rig.errors, Not(IsEmpty()));
    EXPECT_EQ(rig.errors.back().kind, CloudError::Kind::kPermanent);
    for (const auto& said : {rig.errors.back().message, rig.findings(Level::kError)}) {
      EXPECT_THAT(said, testing::AllOf(HasSubstr("overrides.json"), HasSubstr(says),
                                       Not(HasSubstr("hunter2"))));
    }
  }
  std::filesystem::remove(rig.directory / "overrides.json");
  EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
  EXPECT_THAT(rig.errors.back().message, HasSubstr("cannot read"));
  EXPECT_THAT(rig.calls(kCreate), SizeIs(1));
  EXPECT_TRUE(rig.release_all());
}

}  // namespace capacity::test::azure_definition
