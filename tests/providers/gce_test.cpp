#include <gmock/gmock.h>

#include "capacity/text.h"
#include "providers/shared/json_fields.h"
#include "tests/providers/gce_rows.h"

namespace capacity::test {

INSTANTIATE_TEST_SUITE_P(Gce, Conformance,
                         testing::Values(gce_dws(), gce_on_demand(), gce_spot(), gce_reservation(),
                                         gce_shared(), gce_bound()),
                         row_name);

namespace gce_orders {

using Phase = OrderView::Phase;
using Kind = CloudError::Kind;
using testing::HasSubstr;
using testing::IsEmpty;

Json only_body(const Rig& rig, const std::string& action) {
  const auto calls = rig.calls(action);
  EXPECT_EQ(calls.size(), 1U) << action;
  return Json::parse(calls.at(0).body);
}

OrderKey queued_order(Rig& rig, int count = 2) {
  rig.cloud->set_stock(Rig::kSource, 0);
  auto key = rig.order(count);
  EXPECT_TRUE(rig.until(key, Phase::kQueued));
  return key;
}

TEST(GceDws, AsksForTheLeaseAndGoogleEndsTheMachinesWithoutUs) {
  Rig rig(gce_dws());
  const auto key = rig.order(2, 105min);
  ASSERT_TRUE(rig.until(key, Phase::kGranted));
  const auto request = only_body(rig, "resizeRequests.insert");
  EXPECT_EQ(request["resizeBy"], 2);
  EXPECT_EQ(request["requestedRunDuration"]["seconds"], "6300");
  const auto machine = rig.views[key].machines.at(0);
  EXPECT_EQ(machine.ends, machine.started.value_or(Time{}) + 105min);
  rig.pass(105min);
  EXPECT_THAT(rig.cloud->billable(), IsEmpty());
  EXPECT_TRUE(rig.release_all());
}

TEST(GceDws, ReportsTheQueuesReasonAndEstimate) {
  Rig rig(gce_dws());
  const auto before = rig.now();
  const auto key = queued_order(rig);
  EXPECT_THAT(rig.views[key].error.value_or(CloudError{}).message,
              HasSubstr("ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS: The zone 'us-central1-a'"));
  EXPECT_GE(rig.views[key].expected, before + 1h);
  EXPECT_LE(rig.views[key].expected, rig.now() + 1h);

  rig.control({"no-estimate"});
  rig.control({"quota", Rig::kSource, "0"});
  rig.pass(10s);
  rig.round();
  EXPECT_EQ(rig.views[key].expected, std::nullopt);
  EXPECT_EQ(rig.views[key].error.value_or(CloudError{}).kind, Kind::kQuota);
}

TEST(GceDws, LooksAtTheQueueOnceAPollYetSeesAGrantAtOnce) {
  Rig rig(gce_dws());
  rig.context.config.poll = 1h;
  rig.restart();
  const auto key = queued_order(rig);
  const auto looks = rig.calls("resizeRequests.get").size();
  for (int n = 0; n < 5; ++n) rig.round();
  EXPECT_EQ(rig.calls("resizeRequests.get").size(), looks);
  rig.cloud->set_stock(Rig::kSource, 2);
  rig.round();
  EXPECT_EQ(rig.views[key].phase, Phase::kGranted);
}

TEST(GceDws, CancelsOneRequestAndNoOther) {
  Rig rig(gce_dws());
  const auto first = queued_order(rig);
  const auto second = queued_order(rig);
  rig.release(first);
  rig.round();
  EXPECT_THAT(rig.calls("resizeRequests.cancel").at(0).target, HasSubstr(first.value));
  ASSERT_TRUE(rig.until(first, Phase::kAbsent));
  EXPECT_THAT(rig.cloud->billable(), testing::ElementsAre(HasSubstr(second.value + " ACCEPTED")));
}

TEST(GceDws, ACancelThatLosesToTheGrantLeaksNothing) {
  Rig rig(gce_dws());
  queued_order(rig);
  rig.control({"lose-cancel"});
  EXPECT_TRUE(rig.release_all());
  EXPECT_EQ(rig.boots(), 2);
  EXPECT_THAT(rig.running(), IsEmpty());
  EXPECT_EQ(rig.errors.size(), 0U) << "backing off would keep the machines longer";
}

TEST(GceDws, TrustsOnlyASucceededRequest) {
  Rig rig(gce_dws());
  const auto key = queued_order(rig, 1);
  rig.control({"quota", Rig::kSource, "0"});
  rig.control({"partial-grant", Rig::kSource});
  rig.round();
  EXPECT_EQ(rig.boots(), 1);
  EXPECT_EQ(rig.views[key].phase, Phase::kQueued);
  EXPECT_EQ(rig.views[key].machines.size(), 0U);
  EXPECT_TRUE(rig.release_all());
}

TEST(GceDws, FailsWithGooglesWordsWhenTheRequestDoes) {
  Rig rig(gce_dws());
  const auto key = queued_order(rig);
  rig.control({"fail-queued", Rig::kSource});
  ASSERT_TRUE(rig.until(key, Phase::kFailed));
  EXPECT_THAT(rig.errors.back().message, HasSubstr("does not have enough resources"));
  EXPECT_TRUE(rig.release_all());
}

TEST(GceDws, FindsAStrayTemplateGroupOrRequest) {
  Rig rig(gce_dws());
  rig.cloud->set_stock(Rig::kSource, 0);
  for (std::size_t parts = 1; parts <= 3; ++parts) {
    const auto key = rig.order(1);
    rig.orders[key].zone = "us-central1-b";
    ASSERT_TRUE(rig.until([&] { return rig.cloud->resources().size() == parts; }));
    rig.orders.clear();
    rig.round();
    EXPECT_TRUE(rig.orders.contains(key));
    EXPECT_TRUE(rig.release_all());
  }
}

TEST(Gce, WaitsForSlowOperationsAndCancelsDuringEach) {
  for (const auto& row : {gce_dws(), gce_on_demand()}) {
    Rig rig(row);
    rig.control({"operation-time", "3s"});
    for (int rounds = 1; rounds < 14; ++rounds) {
      for (const bool commit : {true, false}) {
        rig.order(2);
        rig.until([left = rounds]() mutable { return --left == 0; });
        rig.round(commit);
        rig.restart();
        ASSERT_TRUE(rig.release_all()) << row.name << " after " << rounds;
        rig.pass(1min);
        ASSERT_THAT(rig.cloud->resources(), IsEmpty()) << row.name << " after " << rounds;
      }
    }
  }
}

TEST(Gce, RepeatsEachOperationThatFailsInPassing) {
  for (const auto& row : {gce_dws(), gce_on_demand()}) {
    Rig rig(row);
    for (int rounds = 1; rounds < 9; ++rounds) {
      const auto boots = rig.boots();
      const auto key = rig.order(2);
      int left = rounds;
      rig.until([&] {
        if (--left == 0) rig.control({"fail-operation", "INTERNAL_ERROR"});
        if (rig.views[key].phase == Phase::kGranted) rig.release(key);
        return rig.orders.empty();
      });
      EXPECT_EQ(rig.boots() - boots, 2) << row.name << " after " << rounds;
      ASSERT_TRUE(rig.release_all());
    }
    EXPECT_TRUE(rig.had_error(Kind::kUnknown));
  }
}

TEST(Gce, OrdersOnceAfterGoogleHasForgottenTheRequestId) {
  for (const auto& row : {gce_dws(), gce_on_demand()}) {
    Rig rig(row);
    for (int rounds = 1; rounds < 5; ++rounds) {
      const auto boots = rig.boots();
      const auto key = rig.order(2);
      for (int n = 0; n < rounds; ++n) rig.round();
      rig.round(false);
      rig.restart();
      rig.pass(2h);
      rig.control({"forget-operations"});
      EXPECT_TRUE(rig.until(key, Phase::kGranted));
      EXPECT_EQ(rig.boots() - boots, 2);
      ASSERT_TRUE(rig.release_all());
    }
  }
}

TEST(Gce, DoesNotCallAnOrderGoneWhileItsLaunchMayBeOnItsWay) {
  Rig rig(gce_on_demand());
  const auto key = rig.order(1);
  rig.round();
  rig.restart();
  rig.release(key);
  rig.round();
  rig.pass(30s);
  rig.round();
  EXPECT_EQ(rig.views[key].phase, Phase::kPlaced);
  EXPECT_TRUE(rig.release_all());
}

TEST(Gce, KeepsTheSitesTemplateAndAddsOnlyWhatTheSourceNeeds) {
  Rig rig(gce_spot());
  rig.obtain(2);
  const auto body = only_body(rig, "instances.bulkInsert");
  const auto& properties = body["instanceProperties"];
  EXPECT_EQ(body["minCount"], "2");
  EXPECT_EQ(properties["labels"]["site"], "research");
  EXPECT_EQ(properties["labels"]["slurm-capacity-install"], "7f3a9c1e");
  EXPECT_EQ(properties["metadata"]["items"][0]["key"], "enable-oslogin");
  EXPECT_EQ(properties["scheduling"]["provisioningModel"], "SPOT");
  EXPECT_EQ(properties["reservationAffinity"]["consumeReservationType"], "NO_RESERVATION");
  rig.pass(Rig::kLease);
  EXPECT_THAT(rig.cloud->resources(), IsEmpty()) << "Google deletes machines and disks unasked";
}

TEST(Gce, ReportsAPreemptionWhileTheMachineIsStillGoingDown) {
  Rig rig(gce_spot());
  const auto machine = rig.views[rig.obtain(1)].machines.at(0);
  rig.control({"operation-time", "30s"});
  rig.control({"preempt", machine.addresses[0]});
  rig.round();
  EXPECT_EQ(rig.cloud->billable().size(), 1U);
  EXPECT_EQ(rig.states[machine.name], CloudMachine::State::kPreempted);
  EXPECT_TRUE(rig.release_all());
}

TEST(Gce, FindsWhyALaunchFellShortInItsMachinesOwnOperations) {
  for (const auto& [code, kind] : {std::pair("QUOTA_EXCEEDED", Kind::kQuota),
                                   std::pair("ZONE_RESOURCE_POOL_EXHAUSTED", Kind::kNoCapacity),
                                   std::pair("SERVICE_ACCOUNT_ACCESS_DENIED", Kind::kPermanent)}) {
    Rig rig(gce_on_demand());
    rig.control({"fail-machines", code});
    ASSERT_TRUE(rig.until(rig.order(2), Phase::kFailed));
    EXPECT_EQ(rig.errors.back().kind, kind);
    EXPECT_THAT(rig.errors.back().message, HasSubstr(code));
    EXPECT_TRUE(rig.release_all());
  }
}

TEST(Gce, ALaunchThatFallsShortWithNoCauseIsNotCalledAShortage) {
  Rig rig(gce_on_demand());
  const auto key = rig.order(2);
  ASSERT_TRUE(rig.until([&] {
    rig.control({"fall-short"});
    return rig.views[key].phase == Phase::kFailed;
  }));
  EXPECT_FALSE(rig.had_error(Kind::kNoCapacity));
  EXPECT_THAT(rig.errors.back().message, HasSubstr("VM_MIN_COUNT_NOT_REACHED"));
  EXPECT_LE(rig.calls("instances.bulkInsert").size(), 5U);
  EXPECT_TRUE(rig.release_all());
}

TEST(Gce, SearchesOperationsOnlyOnceForAMachineAndNeverForOneThatItReleased) {
  Rig rig(gce_spot());
  const auto key = rig.obtain(3);
  const auto machines = rig.views[key].machines;
  rig.control({"operation-time", "1h"});
  rig.orders[key].unwanted = {machines[0].name};
  for (int n = 0; n < 5; ++n) rig.round();
  EXPECT_EQ(rig.calls("zoneOperations.list").size(), 0U);
  rig.power_off(machines[1].addresses[0]);
  for (int n = 0; n < 5; ++n) rig.round();
  EXPECT_EQ(rig.calls("zoneOperations.list").size(), 1U);
}

TEST(Gce, ReleasesAndBlamesNobodyWhileItMayNotSearchOperations) {
  Rig rig(gce_spot());
  const auto preempted = rig.views[rig.obtain(1)].machines.at(0);
  const auto other = rig.obtain(1);
  rig.control({"operation-searches", "0"});
  rig.control({"preempt", preempted.addresses[0]});
  rig.release(other);
  for (int n = 0; n < 5; ++n) rig.round();
  EXPECT_THAT(rig.running(), IsEmpty());
  EXPECT_EQ(rig.states[preempted.name], CloudMachine::State::kUp) << "nothing is known yet";
  EXPECT_EQ(rig.calls("zoneOperations.list").size(), 1U);

  rig.control({"operation-searches", "1"});
  rig.pass(1min);
  rig.round();
  EXPECT_EQ(rig.states[preempted.name], CloudMachine::State::kPreempted);
}

TEST(Gce, DoesNotCallAnOrderGoneWhileItCannotLookForItsLaunch) {
  Rig rig(gce_on_demand());
  rig.control({"operation-time", "10m"});
  rig.control({"operation-searches", "0"});
  const auto key = rig.order(1);
  rig.round();
  rig.round(false);
  rig.restart();
  rig.release(key);
  for (int n = 0; n < 5; ++n) {
    rig.round();
    rig.pass(1min);
  }
  EXPECT_TRUE(rig.orders.contains(key));
  rig.control({"operation-searches", "1"});
  EXPECT_TRUE(rig.release_all());
  EXPECT_EQ(rig.boots(), 1);
}

TEST(Gce, SaysWhichStatesAreBilled) {
  const struct {
    const char* status;
    bool on_demand;
    bool reserved;  // its place in the reservation is paid for until it counts as unused
  } cases[] = {{"PROVISIONING", false, true}, {"STAGING", false, true},
               {"RUNNING", true, true},       {"STOPPING", false, true},
               {"TERMINATED", false, false},  {"NEW_STATE", true, true}};
  for (const auto& row : {gce_on_demand(), gce_reservation()}) {
    Rig rig(row);
    const auto key = rig.obtain(1);
    for (const auto& c : cases) {
      rig.control({"status", c.status});
      rig.round();
      EXPECT_EQ(rig.views[key].machines.at(0).billed,
                rig.source.traits.prepaid ? c.reserved : c.on_demand)
          << row.name << " " << c.status;
    }
  }
}

TEST(Gce, AMachineThatPoweredOffOutlivesItsLeaseAndGoesWithItsDisksOnceWeAreBack) {
  for (const auto& row : {gce_dws(), gce_on_demand()}) {
    Rig rig(row);
    const auto key = rig.obtain(1);
    rig.power_off(*rig.running().begin());
    rig.pass(2 * Rig::kLease);
    EXPECT_THAT(rig.cloud->billable(), testing::ElementsAre(HasSubstr("TERMINATED")));
    rig.orders.clear();
    rig.restart();
    rig.round();
    EXPECT_FALSE(rig.views[key].machines.at(0).billed);
    EXPECT_TRUE(rig.release_all());
  }
}

TEST(Gce, UsesAReplacedTemplateForTheNextOrder) {
  Rig rig(gce_on_demand());
  rig.obtain(1);
  rig.control({"template", "/labels/image", R"("new")"});
  rig.obtain(1);
  EXPECT_THAT(rig.calls("instances.bulkInsert").at(1).body, HasSubstr(R"("image":"new")"));
}

TEST(Gce, OrdersInTheZoneItIsTold) {
  Rig rig(gce_on_demand());
  rig.control({"empty-zone", "us-central1-a"});
  EXPECT_FALSE(rig.until(rig.order(1), Phase::kGranted));
  EXPECT_THAT(rig.errors.at(0).message, HasSubstr("ZONE_RESOURCE_POOL_EXHAUSTED"));
  const auto key = rig.order(1);
  rig.orders[key].zone = "us-central1-b";
  EXPECT_TRUE(rig.until(key, Phase::kGranted));
  rig.source.zones = {"us-central1-a"};
  rig.restart();
  EXPECT_TRUE(rig.release_all()) << "its zone has left the config";
}

TEST(Gce, LaunchesFiveHundredMachinesInOneCallAndDeletesEachOnce) {
  Rig rig(gce_on_demand());
  rig.obtain(500);
  EXPECT_EQ(rig.calls("instances.bulkInsert").size(), 1U);
  EXPECT_TRUE(rig.release_all());
  EXPECT_EQ(rig.calls("instances.delete").size(), 500U);
  EXPECT_EQ(rig.calls("instances.get").size(), 0U);
}

}  // namespace gce_orders
}  // namespace capacity::test
