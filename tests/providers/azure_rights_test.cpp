#include <gmock/gmock.h>

#include "capacity/text.h"
#include "providers/shared/json_fields.h"
#include "tests/providers/azure_rows.h"

namespace capacity::test::azure_rights {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Each that is not held, marked if it releases.
std::vector<std::string> missing(Rig& rig) {
  const auto rights = rig.provider->rights().value();
  EXPECT_THAT(rights, Not(IsEmpty()));
  EXPECT_TRUE(std::ranges::is_partitioned(rights, &Right::releases));
  std::vector<std::string> names;
  for (const auto& right : rights) {
    if (!right.held) names.push_back(right.name + (right.releases ? ", to release" : ""));
  }
  return names;
}

Json printed_roles(const Rig& rig) {
  return Json::parse(rig.connection->policy({rig.source})->json);
}

TEST(AzureRights, NameEachActionOfThePrintedRolesThatIsTakenAwayAndKnowWhichRelease) {
  for (const auto& row : {azure_listed(), azure_spot()}) {
    std::set<std::string> actions;
    for (const auto& role : printed_roles(Rig(row))) {
      for (const auto& action : role["Actions"]) actions.insert(text_at(action));
    }
    actions.erase("Microsoft.Authorization/permissions/read");
    for (const auto& action : actions) {
      SCOPED_TRACE(action);
      Rig rig(row);
      EXPECT_THAT(missing(rig), IsEmpty());
      rig.obtain(1);
      rig.orders.clear();  // a stray must be found before it can be released
      auto roles = printed_roles(rig);
      for (auto& role : roles) role["NotActions"].push_back(action);
      ASSERT_TRUE(rig.cloud->enforce(roles.dump()));
      const auto lacking = missing(rig);
      ASSERT_THAT(lacking, Not(IsEmpty()));
      EXPECT_THAT(lacking, testing::Each(testing::StartsWith(action)));
      rig.until([&] { return rig.cloud->resources().empty() || !rig.errors.empty(); });
      EXPECT_EQ(lacking[0].ends_with("to release"), !rig.cloud->resources().empty());
    }
  }
}

TEST(AzureRights, FollowWildcardsExceptionsAndLetterCaseOnEveryPage) {
  Rig rig(azure_created());
  rig.control({"page-size", "1"});
  ASSERT_TRUE(rig.cloud->enforce(R"([
      {"AssignableScopes": ["/"], "Actions": ["*"], "NotActions": ["*/DELETE"]},
      {"AssignableScopes": ["/subscriptions/sub-1/resourceGroups/other"], "Actions": ["*"]},
      {"AssignableScopes": ["/"], "Actions": ["microsoft.compute/*"]}])"));
  EXPECT_THAT(missing(rig), ElementsAre("Microsoft.Network/networkInterfaces/delete, to release"));
  EXPECT_THAT(rig.findings(Finding::Level::kError), IsEmpty()) << "it would be told twice";
}

TEST(AzureRights, AreAskedForEachListedVmThatExists) {
  Rig rig(azure_listed());
  auto fewer = rig.source;
  fewer.settings.values["vms"] = std::vector<std::string>{"GPU-1", "gpu-2", "gpu-3", "gpu-4"};
  ASSERT_TRUE(rig.cloud->enforce(rig.connection->policy({fewer})->json));
  rig.control({"delete", "gpu-5"});
  EXPECT_THAT(
      missing(rig),
      ElementsAre("Microsoft.Compute/virtualMachines/deallocate/action on gpu-6, to release",
                  "Microsoft.Compute/virtualMachines/start/action on gpu-6"));
}

TEST(AzureRights, ThatAzureWillNotTellAreLeftOut) {
  Rig rig(azure_created());
  // Earlier releases printed roles that may read permissions only within the group.
  auto roles = printed_roles(rig);
  for (auto& role : roles) {
    if (text_at(role["AssignableScopes"][0]).ends_with("/Slurm")) continue;
    role["NotActions"].push_back("Microsoft.Authorization/permissions/read");
  }
  ASSERT_TRUE(rig.cloud->enforce(roles.dump()));
  EXPECT_THAT(missing(rig), IsEmpty());
  EXPECT_THAT(rig.provider->rights().value(),
              testing::Each(testing::Field(&Right::name, Not(HasSubstr("subnets")))));
  rig.obtain(1);

  rig.cloud->add_fault({standins::Fault::Kind::kThrottle, "permissions.list"});
  EXPECT_FALSE(rig.provider->rights());
}

}  // namespace capacity::test::azure_rights
