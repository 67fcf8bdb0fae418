#include <gmock/gmock.h>

#include "capacity/text.h"
#include "providers/ec2/api.h"
#include "providers/shared/json_fields.h"
#include "tests/providers/ec2_rows.h"

// `scapacity check`, credentials and the IAM policy.
namespace capacity::test::ec2_checks {

using Level = Finding::Level;
using Words = std::vector<std::string>;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

TEST(Ec2Check, NamesEachFaultWithItsFix) {
  const auto set = [](const char* field, const char* value) {
    return Words{"set-reservation", "main", field, value};
  };
  const std::string grouped = R"(placement_group = "fast")";
  const struct {
    Row row;
    Words control;
    Level level;
    const char* says;
  } cases[] = {
      {ec2_by_id(), set("type", "p4d.24xlarge"), Level::kError,
       R"(set instance_type = "p4d.24xlarge")"},
      {ec2_by_id(), set("zone", "us-east-1c"), Level::kError, R"(set zones = ["us-east-1c"])"},
      {ec2_by_id(), set("ends-in", "0s"), Level::kError, "cr-team is expired"},
      {ec2_by_id(), set("placement-group", "fast"), Level::kError,
       R"(set placement_group = "fast")"},
      {ec2_by_id(),
       {"template-group", "main", "fast"},
       Level::kWarning,
       "outside placement group fast"},
      {ec2_by_id(grouped), set("placement-group", ""), Level::kWarning,
       "outside placement group fast"},
      {ec2_group(), set("zone", "us-east-1c"), Level::kWarning, "cannot use it"},
      {ec2_group(), set("state", "cancelled"), Level::kError, "add one to the group"},
      {ec2_open(), set("match", "targeted"), Level::kError, "no open reservation"},
      {ec2_on_demand(grouped),
       {"reserved-instance", "main"},
       Level::kWarning,
       "zonal Reserved Instance"},
      {ec2_per_job(), {"template-group", "main", "fast"}, Level::kError, "set placement_group"},
      {ec2_by_id(), set("platform", "SUSE Linux"), Level::kError,
       "cr-team is for SUSE Linux, and the image is Linux/UNIX"},
      {ec2_open(), set("platform", "SUSE Linux"), Level::kError, "is for SUSE Linux"},
      {ec2_by_id(), set("interruptible", "yes"), Level::kWarning, "is interruptible"},
      {ec2_per_job(R"(platform = "Linux/UNIX")"),
       {"image-platform", "main", "SUSE Linux"},
       Level::kError,
       "is for SUSE Linux"},
      {ec2_bookings(), {"now"}, Level::kWarning, "scapacity window add"},
  };
  for (const auto& c : cases) {
    Rig rig(c.row);
    rig.control(c.control);
    EXPECT_THAT(rig.findings(c.level), HasSubstr(c.says));
  }
}

TEST(Ec2Check, HasNoWarningForASoundSource) {
  for (const auto& row :
       {ec2_by_id(R"(placement_group = "fast")"), ec2_group(), ec2_per_job(), ec2_spot()}) {
    EXPECT_EQ(Rig(row).findings(Level::kWarning), "") << row.name;
  }
}

TEST(Ec2Check, NoticesWhatTheConfigGetsWrong) {
  const std::pair<std::function<void(Rig&)>, const char*> cases[] = {
      {[](Rig& r) { r.pool.gpus = 16; }, "8 GPUs, and pool gpu promises"},
      {[](Rig& r) { r.source.settings.values["template"] = "typo"; }, "typo, does not exist"},
      {[](Rig& r) { r.source.settings.values["subnets"] = Words{"subnet-x"}; }, "InvalidSubnetID"},
      {[](Rig& r) { r.source.settings.values["reservation"] = "cr-x"; }, "correct the id"},
      {[](Rig& r) { r.source.kind = "capacity-block"; }, "is not a Capacity Block"},
  };
  for (const auto& [spoil, says] : cases) {
    Rig rig(ec2_by_id());
    spoil(rig);
    rig.restart();
    EXPECT_THAT(rig.findings(Level::kError), HasSubstr(says));
  }
}

TEST(Ec2Check, TellsAWrongSecretFromARefusedRuleAndWarnsOfBroadKeys) {
  Rig rig(ec2_on_demand());
  const auto allow = [&](const std::string& action) {
    ASSERT_TRUE(rig.cloud->enforce(R"({"Version": "2012-10-17", "Statement":
        [{"Effect": "Allow", "Resource": "*", "Action": ")" +
                                   action + "\"}]}"));
  };
  allow("*");
  EXPECT_THAT(rig.findings(Level::kWarning), HasSubstr("lack this install's tag"));
  allow("ec2:Describe*");
  EXPECT_THAT(rig.provider->rights().value(),
              testing::Contains(testing::AllOf(testing::Field(&Right::name, "ec2:RunInstances"),
                                               testing::Field(&Right::held, false))));

  const auto file = rig.context.config.settings.get("credentials");
  auto text = read_file(file).value();
  ASSERT_TRUE(write_file(file, text.insert(text.find("secret/"), "x"), 0600));
  const auto wrong = rig.findings(Level::kError);
  EXPECT_THAT(wrong, HasSubstr("AuthFailure"));
  EXPECT_THAT(wrong, Not(testing::ContainsRegex("secret/|session/|policy")));
  ASSERT_TRUE(write_file(file, text, 0644));
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("chmod 600"));
}

TEST(Ec2Check, ComparesTheVcpuQuotaWithThePool) {
  for (const auto& [row, name] : {std::pair(ec2_on_demand(), "Running On-Demand P instances"),
                                  std::pair(ec2_per_job(), "Running On-Demand P instances"),
                                  std::pair(ec2_spot(), "All P5 Spot Instance Requests")}) {
    Rig rig(row);
    rig.control({"quota", Rig::kSource, "2"});
    EXPECT_THAT(rig.findings(Level::kWarning),
                testing::AllOf(HasSubstr(name), HasSubstr("is 192, which holds 2 such machines")));
    rig.control({"quota", Rig::kSource, "0"});
    EXPECT_THAT(rig.findings(Level::kError), HasSubstr("have it raised to 576"));
  }
}

TEST(Ec2Check, UsesTheQuotaOfAllPSpotWhereP5HasNoneOfItsOwn) {
  Rig rig(ec2_spot());
  rig.control({"p5-spot-quota", "no"});
  rig.control({"quota", Rig::kSource, "0"});
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("(L-7212CCBC) is 0"));
}

TEST(Ec2Check, WarnsOfWhatWouldOutliveAMachine) {
  for (const auto& [kept, says] :
       {std::pair("root", "volume /dev/sda1"), std::pair("data", "volume /dev/sdf"),
        std::pair("interfaces", "network interface")}) {
    Rig rig(ec2_on_demand());
    rig.control({"template-cards", "main", "2"});
    rig.control({"keep", "main", kept});
    EXPECT_THAT(rig.findings(Level::kWarning),
                testing::AllOf(HasSubstr(says), HasSubstr("DeleteOnTermination")));
  }
  Rig rig(ec2_on_demand());
  rig.control({"keep", "main", "root"});
  override_with(rig, R"({"BlockDeviceMappings": [
      {"DeviceName": "/dev/sda1", "Ebs": {"DeleteOnTermination": true}},
      {"DeviceName": "/dev/sdg", "Ebs": {"DeleteOnTermination": false}}]})");
  EXPECT_THAT(rig.findings(Level::kWarning),
              testing::AllOf(HasSubstr("/dev/sdg"), Not(HasSubstr("/dev/sda1"))));
}

TEST(Ec2Shape, HasThreadsFromEc2AndSocketsOnlyWhereAwsTellsThem) {
  for (const auto& [type, threads, sockets] :
       {std::tuple("p4d.24xlarge", 2, 2), std::tuple("g5.xlarge", 2, 0),
        std::tuple("p6e-gb200.36xlarge", 1, 0)}) {
    const auto shape = Rig(ec2_with_efa(type, 0)).connection->shape(type, "us-east-1a").value();
    EXPECT_EQ(shape.cpus, 96);
    EXPECT_EQ(shape.threads_per_core, threads) << type;
    EXPECT_EQ(shape.sockets, sockets) << type;
  }
}

TEST(Ec2Check, AsksForNoQuotaThatDoesNotApplyOrLiesBeyondAReplacedEndpoint) {
  Rig reserved(ec2_by_id());
  reserved.provider->check();
  EXPECT_THAT(reserved.calls("GetServiceQuota"), IsEmpty());
  reserved.context.config.settings.values.erase("quotas_endpoint");
  EXPECT_FALSE(ec2::Api(reserved.context).can_read_quotas());
}

TEST(Ec2Credentials, ComeOnlyFromWhereTheConfigSays) {
  Rig rig(ec2_on_demand());
  auto& settings = rig.context.config.settings;
  const auto keys =
      ec2::parse_profile(read_file(settings.get("credentials")).value(), "default").value();
  settings.values["credentials"] = "environment";
  rig.restart();
  const std::map<std::string, std::string> variables = {{"AWS_ACCESS_KEY_ID", keys.id},
                                                        {"AWS_SECRET_ACCESS_KEY", keys.secret},
                                                        {"AWS_SESSION_TOKEN", keys.session_token}};
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  EXPECT_EQ(rig.findings(Level::kError), "");
  for (const auto& [name, value] : variables) unsetenv(name.c_str());
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("needs AWS_ACCESS_KEY_ID"));
  EXPECT_THAT(rig.calls("metadata"), IsEmpty());
}

TEST(Ec2Credentials, AProfileIsReadAsPeopleWriteIt) {
  for (const char* text : {
           "[ops]\naws_access_key_id=ID\naws_secret_access_key=a/b+c=\n",
           "\xEF\xBB\xBF[ops]\r\naws_access_key_id = ID \r\n\r\naws_secret_access_key = a/b+c=",
           "# keys\n[default]\naws_access_key_id=NO\n; ours\n[profile ops]\nregion = eu\n"
           "AWS_ACCESS_KEY_ID=ID\nAWS_SECRET_ACCESS_KEY=a/b+c=\n",
       }) {
    const auto keys = ec2::parse_profile(text, "ops");
    ASSERT_TRUE(keys) << keys.error();
    EXPECT_EQ(keys->id + " " + keys->secret, "ID a/b+c=");
  }
  const std::pair<const char*, const char*> bad[] = {
      {"[other]\naws_access_key_id=ID\n", "no keys under [ops]"},
      {"[ops]\nrole_arn=x\n", "must both be set"},
      {"[ops]\naws_access_key_id=ID\naws_secret_access_key=\"hunter2\"\n", "write each key bare"},
      {"Access key ID,Secret access key\nID,hunter2\n", "line 1"},
  };
  for (const auto& [text, says] : bad) {
    const auto keys = ec2::parse_profile(text, "ops");
    ASSERT_FALSE(keys) << says;
    EXPECT_THAT(keys.error(), testing::AllOf(HasSubstr(says), Not(HasSubstr("hunter2"))));
  }
}

TEST(Ec2Policy, GrantsEachKindOfSourceNothingThatItDoesNotUse) {
  const std::string grouped = R"(placement_group = "fast")";
  for (const auto& row : {ec2_on_demand(grouped), ec2_spot(), ec2_by_id(), ec2_open(), ec2_group(),
                          ec2_per_job(grouped), ec2_block()}) {
    Rig rig(row);
    rig.provider->check();
    const auto key = rig.obtain(2);
    rig.orders[key].unwanted = {rig.views[key].machines[0].name};
    rig.until([&] { return rig.orders[key].machines.size() == 1; });
    EXPECT_TRUE(rig.release_all());
    if (const auto offers = rig.provider->offers({1, rig.now() + 2 * kDay, rig.now() + 3 * kDay})) {
      EXPECT_TRUE(rig.provider->book(offers->front(), {"window1"}));
    }
    EXPECT_EQ(rig.control({"unused-permissions"}), "") << row.name;
  }
}

TEST(Ec2Policy, RefusesAnotherInstallAndAnotherKindOfSource) {
  Rig rig(ec2_on_demand());
  rig.source.kind = "job-reservation";
  rig.restart();
  EXPECT_THAT(why_refused(rig, 1).message, HasSubstr("perform: ec2:CreateCapacityReservation"));

  rig.source.kind = "on-demand";
  rig.context.install_id = "stranger";
  rig.restart();
  EXPECT_THAT(why_refused(rig, 1).message, HasSubstr("perform: ec2:RunInstances"));
  rig.control({"stranger", "main"});
  ASSERT_TRUE(rig.until([&] { return rig.had_error(CloudError::Kind::kAuth); }));
  EXPECT_THAT(rig.errors.back().message, HasSubstr("perform: ec2:TerminateInstances"));
  EXPECT_EQ(rig.running().size(), 1U);
}

TEST(Ec2Policy, IsTheSameDocumentInTerraform) {
  Rig rig(ec2_per_job());
  const auto policy = rig.connection->policy({rig.source}).value();
  EXPECT_THAT(policy.terraform, HasSubstr("policy = jsonencode(" + policy.json + ")"));
}

}  // namespace capacity::test::ec2_checks
