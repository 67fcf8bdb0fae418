#include <gmock/gmock.h>

#include "capacity/text.h"
#include "tests/providers/ec2_rows.h"

// Keys from STS.
namespace capacity::test::ec2_roles {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

TEST(Ec2Roles, KeysAreKeptAndThenRenewedBeforeTheyExpire) {
  for (const auto& [row, call] : {std::pair(ec2_assuming(ec2_on_demand()), "AssumeRole"),
                                  std::pair(ec2_assuming(ec2_by_role()), "AssumeRole"),
                                  std::pair(ec2_assuming(ec2_by_web_identity()), "AssumeRole"),
                                  std::pair(ec2_by_web_identity(), "AssumeRoleWithWebIdentity")}) {
    SCOPED_TRACE(row.name);
    Rig rig(row);
    const auto began = rig.now();
    rig.obtain(1);
    EXPECT_THAT(rig.calls(call), SizeIs(1));
    rig.pass(began + 58min - rig.now());
    EXPECT_TRUE(rig.release_all());
    EXPECT_THAT(rig.calls(call), SizeIs(2));
    for (const auto& one : rig.cloud->calls()) EXPECT_EQ(one.status, 200) << one.action;
  }
}

TEST(Ec2Roles, KeysThatStillLastOutliveAnOutageOfSts) {
  Rig rig(ec2_assuming(ec2_on_demand()));
  rig.obtain(1);
  rig.pass(57min);
  rig.cloud->add_fault({standins::Fault::Kind::kFail, "AssumeRole", 1000});
  EXPECT_TRUE(rig.release_all());
  EXPECT_THAT(rig.errors, IsEmpty());
}

TEST(Ec2Roles, AMistakeIsNamedWithItsFixAndWithoutASecret) {
  const auto set = [](const char* key, const char* value) {
    return [=](Rig& r) { r.context.config.settings.values[key] = std::string(value); };
  };
  const auto unset = [](const char* key) {
    return [=](Rig& r) { r.context.config.settings.values.erase(key); };
  };
  const auto token = [](const char* text) {
    return [=](Rig& r) {
      ASSERT_TRUE(write_file(r.context.config.settings.get("web_identity_token_file"), text));
    };
  };
  const std::pair<std::function<void(Rig&)>, const char*> cases[] = {
      {set("external_id", "hunter2"), "trust policy"},
      {unset("external_id"), "AccessDenied"},
      {unset("assume_role"), "external_id is for assume_role"},
      {set("assume_role", "broker"), "assume_role must be a role's ARN"},
      {unset("web_identity_role"), "web_identity_role must be a role's ARN"},
      {unset("web_identity_token_file"), "needs web_identity_token_file"},
      {set("credentials", "environment"), R"(credentials = "web-identity")"},
      {token("hunter2"), "InvalidIdentityToken"},
      {token("\n"), "is empty"},
      {unset("sts_endpoint"), "set sts_endpoint"},
  };
  for (const auto& [spoil, says] : cases) {
    Rig rig(ec2_assuming(ec2_by_web_identity()));
    spoil(rig);
    rig.restart();
    rig.round();
    ASSERT_THAT(rig.errors, SizeIs(1)) << says;
    EXPECT_EQ(rig.errors[0].kind, CloudError::Kind::kAuth) << says;
    EXPECT_THAT(rig.errors[0].message, HasSubstr(says));
    EXPECT_THAT(rig.errors[0].message, Not(testing::ContainsRegex("hunter2|eyJ|secret/|session/")));
    EXPECT_THAT(rig.calls("DescribeInstances"), IsEmpty());
  }
}

TEST(Ec2Roles, ThePolicyNotesSayHowToSetUpTheTrust) {
  Rig rig(ec2_assuming(ec2_by_web_identity()));
  const auto notes = join(rig.connection->policy({rig.source})->notes, "\n");
  EXPECT_THAT(notes, testing::AllOf(HasSubstr("--role-name broker"), HasSubstr("sts:ExternalId"),
                                    HasSubstr("sts:AssumeRoleWithWebIdentity"),
                                    Not(HasSubstr("site-4711"))));
}

}  // namespace capacity::test::ec2_roles
