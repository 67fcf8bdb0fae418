#include <gmock/gmock.h>

#include "capacity/text.h"
#include "tests/providers/ec2_rows.h"

namespace capacity::test::ec2_overrides {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Key;
using testing::Not;

TEST(Ec2Overrides, ReplaceWholeArgumentsAndAreReadAgain) {
  Rig rig(ec2_on_demand(R"(placement_group = "fast")"));
  override_with(rig, R"({"LaunchTemplate": {"LaunchTemplateName": "slurm-gpu"},
                         "Placement": {"Tenancy": "dedicated"},
                         "NetworkInterfaces": [{"DeviceIndex": 0, "InterfaceType": "efa"}]})");
  rig.obtain(1);
  auto sent = last_sent(rig, "RunInstances");
  EXPECT_THAT(sent, Not(Contains(Key("LaunchTemplate.Version"))));
  EXPECT_THAT(sent, Not(Contains(Key("Placement.GroupName"))));
  EXPECT_EQ(sent["Placement.AvailabilityZone"], "us-east-1a");
  EXPECT_EQ(sent["NetworkInterface.1.SubnetId"], "subnet-a");

  override_with(rig, "{}");
  rig.obtain(1);
  sent = last_sent(rig, "RunInstances");
  EXPECT_EQ(sent["LaunchTemplate.Version"], "$Latest");
  EXPECT_EQ(sent["Placement.GroupName"], "fast");
}

TEST(Ec2Overrides, CannotRemoveOurMarkChangeTheCountOrDisarmTheBackstop) {
  Rig rig(ec2_on_demand());
  override_with(rig, R"({"MinCount": 1, "MaxCount": 9, "ClientToken": "x", "DryRun": true,
    "InstanceInitiatedShutdownBehavior": "stop", "DisableApiTermination": true,
    "TagSpecifications": [{"ResourceType": "volume", "Tags": [{"Key": "disk", "Value": "a b"}]},
      {"ResourceType": "instance", "Tags": [{"Key": "team", "Value": "vision"},
                                            {"Key": "slurm-capacity:install", "Value": "no"}]}]})");
  rig.obtain(2);
  EXPECT_EQ(rig.boots(), 2);
  auto sent = last_sent(rig, "RunInstances");
  EXPECT_EQ(sent["InstanceInitiatedShutdownBehavior"], "terminate");
  EXPECT_EQ(sent["TagSpecification.1.Tag.1.Value"], "a b");
  EXPECT_EQ(sent["TagSpecification.1.Tag.2.Key"], "slurm-capacity:install");
  EXPECT_EQ(sent["TagSpecification.2.Tag.1.Value"], "vision");
  EXPECT_THAT(rig.findings(Finding::Level::kWarning), HasSubstr("MaxCount is ignored"));
  EXPECT_TRUE(rig.release_all());
}

TEST(Ec2Overrides, EachLaunchIsLoggedWithoutItsUserData) {
  Rig rig(ec2_on_demand());
  override_with(rig, R"({"UserData": "hunter2", "KeyName": "ops"})");
  rig.obtain(1);
  EXPECT_EQ(last_sent(rig, "RunInstances")["UserData"], "aHVudGVyMg==");
  EXPECT_THAT(rig.changes.at(0), HasSubstr(R"("KeyName":"ops")"));
  EXPECT_THAT(rig.changes.at(0), Not(HasSubstr("UserData")));
}

TEST(Ec2Overrides, AreFoundByQueueAndComputeResourceBesideOtherPools) {
  Rig rig(ec2_on_demand());
  write_overrides(rig,
                  "\xEF\xBB\xBF"
                  R"({"queue1": {"p5": {"KeyName": "ours"}},)"
                  "\r\n"
                  R"("cpu": {"small": {"KeyName": "theirs"}}})");
  rig.context.pools = {
      {.name = "cpu",
       .sources = {{.name = "small", .pool = "cpu", .settings = rig.source.settings}}}};
  rig.source.settings.values.insert({{"queue", "queue1"}, {"compute_resource", "p5"}});
  rig.restart();
  rig.obtain(1);
  EXPECT_EQ(last_sent(rig, "RunInstances")["KeyName"], "ours");
}

TEST(Ec2Overrides, ABadFileLaunchesNothingAndStopsNoRelease) {
  const auto entry = [](const std::string& text) { return R"({"gpu": {"main": )" + text + "}}"; };
  const std::pair<std::string, const char*> cases[] = {
      {"", "not JSON"},
      {entry(R"({"UserData": "hunter2)"), "line 1"},
      {"[]", "must have the form"},
      {R"({"gpu": {"main": {"KeyName": "a"}, "main": {}}})", R"(the key "main" twice)"},
      {entry("[]"), "must have the form"},
      {R"({"gpus": {}})", R"("gpus" matches no source; those that use this file are gpu/main)"},
      {R"({"gpu": {"main": {}, "other": {}}})", R"("gpu/other" matches no source)"},
      {entry(R"({"imageId": "ami-1"})"), "as boto3 does"},
      {entry(R"({"TagSpecification": []})"), "write TagSpecifications"},
      {entry(R"({"TagSpecification.1.Tag.1.Key": "x"})"), "not an argument"},
      {entry(R"({"TagSpecifications": [{"Tags": "x"}]})"), "list of objects"},
      {entry(R"({"Placement": "us-east-1a"})"), "must be an object"},
      {entry(R"({"Placement": {"AvailabilityZone": "us-east-1f"}})"), "names the zone us-east-1f"},
      {entry(R"({"KeyName": null})"), "KeyName must be text"},
      {entry(std::string(100000, '[') + std::string(100000, ']')), "nested more than"},
      {std::string(5U << 20U, ' '), "larger than the limit"},
  };
  Rig rig(ec2_on_demand());
  rig.obtain(1);
  for (const auto& [text, says] : cases) {
    write_overrides(rig, text);
    const auto error = why_refused(rig, 1);
    EXPECT_EQ(error.kind, CloudError::Kind::kPermanent) << says;
    EXPECT_THAT(error.message, HasSubstr(says));
    EXPECT_THAT(error.message, Not(HasSubstr("hunter2")));
    EXPECT_THAT(rig.findings(Finding::Level::kError), HasSubstr(says));
  }
  std::filesystem::remove(rig.source.settings.get("overrides_file"));
  EXPECT_THAT(why_refused(rig, 1).message, HasSubstr("cannot read"));
  EXPECT_EQ(rig.boots(), 1);
  EXPECT_TRUE(rig.release_all());
}

}  // namespace capacity::test::ec2_overrides
