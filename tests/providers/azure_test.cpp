#include <gmock/gmock.h>

#include "capacity/text.h"
#include "providers/clouds.h"
#include "providers/shared/json_fields.h"
#include "system/files.h"
#include "tests/providers/azure_rows.h"

namespace capacity::test {

INSTANTIATE_TEST_SUITE_P(Azure, Conformance,
                         testing::Values(azure_listed(), azure_created(), azure_spot()), row_name);

namespace azure_tests {

using Level = Finding::Level;
using Phase = OrderView::Phase;
using State = CloudMachine::State;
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

TEST(Azure, AVmThatIsStoppedOnItsWayUpIsLeftToStart) {
  for (const auto& row : {azure_listed(), azure_created()}) {
    Rig rig(row);
    rig.control({"stage-time", "5m"});
    const auto key = rig.order(1);
    bool was_stopped = false;
    rig.until([&] {
      was_stopped =
          was_stopped || join(rig.cloud->billable(), "").find("stopped") != std::string::npos;
      return !rig.orders.contains(key) || rig.views[key].phase == Phase::kGranted;
    });
    EXPECT_TRUE(was_stopped);
    EXPECT_EQ(rig.views[key].phase, Phase::kGranted);
    EXPECT_THAT(rig.changes, testing::SizeIs(1));
  }
}

TEST(Azure, APowerStateThatTheListLeavesOutIsReadFromTheVm) {
  for (const auto& row : {azure_listed(), azure_created()}) {
    Rig rig(row);
    rig.control({"hide-power"});
    const auto machine = rig.views[rig.obtain(1)].machines.at(0);
    rig.power_off(machine.addresses[0]);
    EXPECT_TRUE(rig.until([&] { return rig.cloud->billable().empty(); }));
    EXPECT_THAT(rig.errors, IsEmpty());
  }
}

TEST(Azure, AVmThatIsNotFoundFailsNoRound) {
  for (const auto& row : {azure_listed(), azure_created()}) {
    Rig rig(row);
    const auto key = rig.obtain(3);
    const auto machines = rig.views[key].machines;
    rig.control({"delete", machines[0].addresses[0]});
    rig.round();
    EXPECT_EQ(rig.states[machines[0].name], State::kGone);
    EXPECT_THAT(rig.errors, IsEmpty());

    // This one goes between our look and our call.
    rig.release(key);
    const std::vector asked = {rig.orders[key]};
    const auto seen = rig.provider->observe(asked).value();
    rig.control({"delete", machines[1].addresses[0]});
    EXPECT_FALSE(rig.provider->advance(asked, seen).at(0).error);
    EXPECT_THAT(rig.running(), IsEmpty());
  }
}

TEST(Azure, ListsTheAddressOfEveryInterfaceWithThePrimaryFirst) {
  Rig rig(azure_listed());
  const auto key = rig.obtain(1);
  const auto primary = *rig.running().begin();
  const auto second = rig.control({"add-interface", primary});
  rig.round();
  EXPECT_THAT(rig.views[key].machines.at(0).addresses, testing::ElementsAre(primary, second));
}

TEST(Azure, OrdersOfThePreviousReleaseAreSeenAndReleased) {
  for (const auto& row : {azure_listed(), azure_created()}) {
    Rig rig(row);
    const auto key = rig.obtain(1);
    rig.orders[key].progress = fmt::format(
        R"({{"granted":true,"machines":{{"{}":{{"at":1,"what":"up"}}}},"version":1,"watch_until":null}})",
        rig.orders[key].machines.at(0));
    rig.restart();
    rig.round();
    EXPECT_EQ(rig.views[key].phase, Phase::kGranted);
    EXPECT_TRUE(rig.release_all());
  }
}

// Whether the order's one machine is billed, each time that this changes until `phase`.
std::vector<bool> billing_until(Rig& rig, const OrderKey& key, Phase phase) {
  std::vector<bool> billed;
  EXPECT_TRUE(rig.until([&] {
    for (const auto& machine : rig.views[key].machines) {
      if (machine.state == State::kGone) continue;
      if (billed.empty() || billed.back() != machine.billed) billed.push_back(machine.billed);
    }
    return rig.views[key].phase == phase;
  }));
  return billed;
}

TEST(AzureBill, LeavesOutCreatingDeallocatingAndAFailedCreation) {
  using testing::ElementsAre;
  Rig created(azure_created());
  created.control({"stage-time", "2m"});
  EXPECT_THAT(billing_until(created, created.order(1), Phase::kGranted), ElementsAre(false, true));
  created.cloud->set_stock(Rig::kSource, 1);
  const auto failing = created.order(1);
  EXPECT_THAT(billing_until(created, failing, Phase::kFailed), ElementsAre(false));
  EXPECT_THAT(billing_until(created, failing, Phase::kAbsent), ElementsAre(false));

  Rig listed(azure_listed());
  const auto key = listed.obtain(1);
  listed.control({"stage-time", "2m"});
  listed.power_off(*listed.running().begin());
  listed.release(key);
  EXPECT_THAT(billing_until(listed, key, Phase::kAbsent), ElementsAre(true, false))
      << "a stopped VM is billed until it is deallocated";
}

TEST(AzureSpot, AnEvictionIsAPreemptionAndLeavesNothingBehind) {
  Rig rig(azure_spot());
  const auto key = rig.obtain(2);
  const auto machines = rig.views[key].machines;
  rig.control({"stage-time", "2m"});
  rig.control({"preempt", machines[0].addresses[0]});
  EXPECT_TRUE(rig.until([&] {
    EXPECT_EQ(rig.states[machines[0].name], State::kPreempted);
    rig.restart();
    return rig.cloud->resources().size() == 1;
  }));
  EXPECT_THAT(rig.running(), testing::ElementsAre(machines[1].addresses[0]));
  EXPECT_EQ(rig.views[key].phase, Phase::kGranted);
  EXPECT_THAT(rig.errors, IsEmpty());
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
  EXPECT_EQ(shape->threads_per_core, 2);
  EXPECT_EQ(shape->sockets, 0);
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

TEST(AzureCheck, JudgesTheQuotaIfItMayReadIt) {
  for (const auto& [row, quota] : {std::pair{azure_created(), "standardSiteFamily is 192"},
                                   std::pair{azure_spot(), "lowPriorityCores is 192"}}) {
    Rig rig(row);
    rig.control({"quota", Rig::kSource, "2"});
    EXPECT_THAT(rig.findings(Level::kOk), HasSubstr("the quota was not checked"));
    ASSERT_TRUE(rig.cloud->enforce(R"([{"AssignableScopes": ["/"], "Actions": ["*/read"]}])"));
    EXPECT_THAT(rig.findings(Level::kWarning),
                HasSubstr(std::string(quota) + ", which holds 2 such machines"));
  }
}

TEST(AzurePolicy, GrantsNothingThatIsNotUsed) {
  for (const auto& row : {azure_listed(), azure_created(), azure_spot()}) {
    Rig rig(row);
    if (rig.source.kind == "on-demand") use_availability_set(rig);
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
