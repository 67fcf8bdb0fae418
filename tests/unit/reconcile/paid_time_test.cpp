#include <gmock/gmock.h>

#include "ledger/history.h"
#include "pricing/spending.h"
#include "tests/simulator/world.h"
#include "tests/unit/reconcile/one_pass.h"

// The site pays for a machine only while the cloud bills it.
namespace capacity::model {
namespace {

using VmState = CloudMachine::State;

// The broker looks at a quiet source each 3 s, so it can be that far out at each end.
constexpr int kSlack = 6;

Config patient_site() {
  auto config = example_config();
  config.pools[0].boot_allowance = 30min;
  config.slurm.resume_timeout = 1h;
  return config;
}

class PaidTime : public ::testing::Test {
 protected:
  // Its machine is free for 3 minutes, and joins after 4.
  Vm& order_one() {
    w.cloud.free_start = 3min;
    w.cloud.boot = 4min;
    job = w.submit(exclusive_job({"plain"}));
    EXPECT_TRUE(w.run_until([&] { return !w.state().fleet.machines().empty(); }));
    return w.cloud.vms.begin()->second;
  }

  void stay_away(Seconds time) {
    w.suspend_controller(time);
    w.broker.start();
  }

  // As sbill and the budgets price it.
  static Cost spending(const World& world) {
    const billing::Zone utc;
    const std::vector<billing::Credit> none;
    const auto from = world.now - 30 * kDay;
    Cost cost;
    EXPECT_TRUE(history::read_batches(
        world.broker.config().broker.ledger, {from, world.now}, [&](const auto& runs, auto stints) {
          cost += tally_spending({world.config, utc, none, {from, world.now}}, runs,
                                 std::move(stints), "");
        }));
    return cost;
  }

  double paid_seconds() const {
    return 3600.0 * static_cast<double>(spending(w).paid.micros) /
           static_cast<double>(w.config.pools[0].sources[1].price.micros);
  }

  static double seconds(Seconds time) { return static_cast<double>(time.count()); }

  World w{patient_site()};
  JobId job;
};

TEST_F(PaidTime, StartsWhenTheCloudBeginsToBillAndLeavesTheLeaseAlone) {
  const Time started = order_one().seen.started.value();
  w.run_for(2min);
  EXPECT_EQ(paid_seconds(), 0);
  w.run_for(3min);
  EXPECT_NEAR(paid_seconds(), seconds(w.now - started - 3min), kSlack);
  const auto& machine = w.state().fleet.machines().begin()->second;
  EXPECT_EQ(machine.lease_end, started + w.state().fleet.order_of(machine).lease);
}

TEST_F(PaidTime, StopsWhenTheCloudStopsBillingAndStaysSoAfterARestart) {
  w.cloud.time_to_delete = 20min;
  Vm& vm = order_one();
  ASSERT_TRUE(w.run_until([&] { return vm.released; }));
  vm.seen.billed = false;
  const auto billed = w.now - vm.seen.started.value() - 3min;
  w.run_for(1min);
  stay_away(10min);
  ASSERT_TRUE(w.run_until([&] { return w.is_clean(); }));
  EXPECT_NEAR(paid_seconds(), seconds(billed), kSlack);
}

TEST_F(PaidTime, GoesOnIfAnEndingMachineIsBilledAgain) {
  w.cloud.time_to_delete = 20min;
  Vm& vm = order_one();
  ASSERT_TRUE(w.run_until([&] { return vm.released; }));
  vm.seen.billed = false;
  w.run_for(2min);
  const auto before = paid_seconds();
  vm.seen.billed = true;
  w.run_for(3min);
  EXPECT_NEAR(paid_seconds() - before, 180, kSlack);
}

TEST_F(PaidTime, IsNothingForAMachineThatWasNeverBilled) {
  Vm& vm = order_one();
  w.cloud.stock["plain"] = 0;
  w.run_for(2min);
  w.broker.start();
  w.cloud.end(vm, VmState::kGone, w.now);
  w.run_for(1min);
  EXPECT_EQ(spending(w).paid, Money{});
}

TEST_F(PaidTime, RunsFromTheLastFreeLookIfBillingBeganWhileTheBrokerWasAway) {
  order_one();
  w.run_for(2min);
  const auto last_look = w.now;
  stay_away(8min);
  w.run_for(10s);
  EXPECT_NEAR(paid_seconds(), seconds(w.now - last_look), kSlack);
}

TEST_F(PaidTime, CoversAMachineThatRanAndEndedWhileTheBrokerWasAway) {
  order_one();
  w.cloud.stock["plain"] = 0;
  w.cloud.free_start = 0s;
  const auto rest_of_lease = w.state().fleet.machines().begin()->second.lease_end - w.now;
  stay_away(rest_of_lease + 1h);
  w.run_for(10s);
  EXPECT_NEAR(paid_seconds(), seconds(rest_of_lease), kSlack);
}

TEST_F(PaidTime, GoesPastTheLeaseOfAMachineThatWasSeenToOutliveIt) {
  Vm& vm = order_one();
  w.cloud.stock["plain"] = 0;
  w.run_for(3min + 30s);
  const auto lease_end = vm.seen.ends.value();
  vm.seen.ends.reset();
  stay_away(lease_end - w.now + 5h);
  ASSERT_TRUE(w.run_until([&] { return vm.released; }));
  w.run_for(10s);
  EXPECT_NEAR(paid_seconds(), seconds(vm.ended.value() - vm.seen.started.value() - 3min), kSlack);
}

TEST_F(PaidTime, OfABootThatTheCloudEndsIsAFault) {
  Vm& vm = order_one();
  w.cloud.stock["plain"] = 0;
  w.run_for(3min + 30s);
  w.cloud.end(vm, VmState::kEnding, w.now + 5min);
  vm.seen.billed = false;
  w.run_for(6min);
  EXPECT_NEAR(paid_seconds(), 30, kSlack);
  for (const auto& stint : w.stints) EXPECT_EQ(stint.use, Use::kFault);
}

TEST_F(PaidTime, TheSitesBudgetCountsOnAMachineThatIsNotBilledYet) {
  order_one();
  w.run_for(1min);
  auto config = w.config;
  config.budget.site = Money{1'000'000'000};
  const auto committed = [&](bool is_billed) {
    auto state = w.broker.real().ledger->load().value();
    state.fleet.update(state.fleet.machines().begin()->second, [&](Machine& machine) {
      if (is_billed) machine.unbilled.reset();
      if (is_billed) machine.stint.price = config.pools[0].sources[1].price;
    });
    return pass_over(config, state, w.slurm.cluster, {.now = w.now, .tally = Tally{w.now - 1min}})
        .budgets.at(0)
        .committed;
  };
  EXPECT_EQ(committed(false), committed(true));
}

TEST_F(PaidTime, ChangesNothingThatUsersAreCharged) {
  // The cloud's word lags here, so billing begins under the running job.
  w.cloud.free_start = 50s;
  World billed_throughout{patient_site()};
  for (auto* world : {&w, &billed_throughout}) {
    world->submit(exclusive_job({"plain"}));
    world->run_for(10min);
  }
  ASSERT_THAT(spending(w).charged, ::testing::SizeIs(1));
  EXPECT_EQ(spending(w).charged, spending(billed_throughout).charged);
  EXPECT_LT(spending(w).paid, spending(billed_throughout).paid);
}

}  // namespace
}  // namespace capacity::model
