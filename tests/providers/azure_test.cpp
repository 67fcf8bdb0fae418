#include <gmock/gmock.h>

#include "capacity/text.h"
#include "common/files.h"
#include "providers/clouds.h"
#include "providers/shared/json_fields.h"
#include "tests/providers/azure_rows.h"

namespace capacity::test {

INSTANTIATE_TEST_SUITE_P(Azure, Conformance, testing::Values(azure_listed(), azure_created()),
                         row_name);

namespace azure_tests {

using Level = Finding::Level;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

TEST(Azure, AVmThatIsMerelyStoppedIsReleasedUnasked) {
  for (const auto& row : {azure_listed(), azure_created()}) {
    Rig rig(row);
    const auto machines = rig.views[rig.obtain(2)].machines;
    rig.power_off(machines[0].addresses[0]);
    ASSERT_EQ(rig.cloud->billable().size(), 2U);
    EXPECT_TRUE(
        rig.until([&] { return rig.states[machines[0].name] == CloudMachine::State::kGone; }));
    EXPECT_THAT(rig.cloud->billable(), testing::ElementsAre(HasSubstr(machines[1].addresses[0])));
  }
}

TEST(Azure, AListedVmServesOneOrderAtATime) {
  Rig rig(azure_listed());
  const auto first = rig.obtain(5);
  const auto refused = rig.order(2);
  EXPECT_FALSE(rig.until(refused, OrderView::Phase::kGranted));
  EXPECT_EQ(rig.errors.at(0).message, "2 machines needed, and 1 of those listed free");

  rig.orders[first].unwanted = {"gpu-2"};
  ASSERT_TRUE(rig.until([&] { return rig.orders[first].machines.size() == 4; }));
  rig.round();
  const auto second = rig.obtain(2);
  EXPECT_THAT(rig.orders[second].machines, testing::ElementsAre("gpu-2", "gpu-6"));
  rig.release(first);
  ASSERT_TRUE(rig.until(first, OrderView::Phase::kAbsent));
  EXPECT_EQ(rig.running().size(), 2U);
}

TEST(Azure, AListThatStillShowsAVmRunningForItsLastOrderGrantsNothing) {
  Rig rig(azure_listed());
  rig.obtain(1);
  rig.pass(20min);
  rig.control({"lag", "10m"});
  ASSERT_TRUE(rig.release_all());
  rig.cloud->set_stock(Rig::kSource, 0);
  EXPECT_FALSE(rig.until(rig.order(1), OrderView::Phase::kGranted));
  EXPECT_THAT(rig.errors.at(0).message, HasSubstr("AllocationFailed"));
}

TEST(Azure, AListedVmThatRunsForNoOrderIsAStray) {
  Rig rig(azure_listed());
  rig.obtain(2);
  rig.orders.clear();
  rig.restart();
  rig.round();
  EXPECT_EQ(rig.orders.size(), 2U);
  EXPECT_EQ(rig.running().size(), 2U);
  EXPECT_TRUE(rig.release_all());
}

TEST(AzureShape, ComesFromTheSubscriptionsSizesForAReader) {
  Rig rig(azure_created());
  ASSERT_TRUE(rig.cloud->enforce(R"([{"AssignableScopes": ["/"], "Actions": ["*/read"]}])"));
  const auto shape = make_cloud(rig.context)->shape("Standard_ND96isr_H100_v5", "eastus");
  ASSERT_TRUE(shape) << shape.error();
  const auto& pool = rig.pool;
  EXPECT_EQ(std::tie(shape->cpus, shape->memory_mb, shape->gpus),
            std::tie(pool.cpus, pool.memory_mb, pool.gpus));
  EXPECT_EQ(lower(shape->gpu), "h100");
}

TEST(AzureCheck, TellsAWrongSecretFromARefusedRuleAndWarnsOfBroadRoles) {
  Rig rig(azure_listed());
  EXPECT_EQ(rig.findings(Level::kWarning), "");
  const auto allow = [&](const std::string& action) {
    ASSERT_TRUE(
        rig.cloud->enforce(R"([{"AssignableScopes": ["/"], "Actions": [")" + action + "\"]}]"));
  };
  allow("*");
  EXPECT_THAT(rig.findings(Level::kWarning), HasSubstr("more than it needs"));
  allow("*/read");
  EXPECT_THAT(rig.findings(Level::kError),
              HasSubstr("no role allows Microsoft.Compute/virtualMachines/start"));
  allow("Microsoft.Storage/*");
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("signing in works but no role allows this"));

  const auto file = rig.context.config.settings.get("credentials");
  auto text = read_file(file).value();
  for (const auto& [spoilt, says] :
       {std::pair{text.insert(text.find("secret~"), "x"), "AADSTS7000215"},
        std::pair{text.substr(0, text.size() - 2), "must be JSON"}}) {
    ASSERT_TRUE(write_file(file, spoilt, 0600));
    rig.restart();
    const auto wrong = rig.findings(Level::kError);
    EXPECT_THAT(wrong, testing::AllOf(HasSubstr(says), HasSubstr("check credentials")));
    EXPECT_THAT(wrong, Not(HasSubstr("secret~")));
  }
  ASSERT_TRUE(write_file(file, text, 0640));
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("chmod 600"));
  EXPECT_THAT(rig.calls("identity.token"), IsEmpty());
}

TEST(AzureCheck, NamesAListedVmThatIsMissingOrStillBilled) {
  Rig rig(azure_listed());
  rig.power_off(rig.views[rig.obtain(1)].machines.at(0).addresses.at(0));
  EXPECT_THAT(rig.findings(Level::kWarning), HasSubstr("gpu-1 is stopped, and so still billed"));
  rig.source.settings.values["vms"] = std::vector<std::string>{"typo"};
  rig.restart();
  EXPECT_THAT(rig.findings(Level::kError), HasSubstr("has no VM typo"));
}

TEST(AzurePolicy, GrantsNothingThatIsNotUsed) {
  for (const auto& row : {azure_listed(), azure_created()}) {
    Rig rig(row);
    rig.provider->check();
    rig.obtain(1);
    EXPECT_TRUE(rig.release_all());
    EXPECT_EQ(rig.control({"unused-permissions"}), "") << row.name;
  }
}

TEST(AzurePolicy, StartsOnlyTheVmsThatWereListed) {
  Rig rig(azure_listed());
  auto fewer = rig.source;
  fewer.settings.values["vms"] = std::vector<std::string>{"GPU-1"};
  ASSERT_TRUE(rig.cloud->enforce(rig.connection->policy({fewer})->json));
  rig.obtain(1);
  EXPECT_FALSE(rig.until(rig.order(1), OrderView::Phase::kGranted));
  EXPECT_THAT(rig.errors.at(0).message, HasSubstr("AuthorizationFailed"));
}

}  // namespace azure_tests
}  // namespace capacity::test
