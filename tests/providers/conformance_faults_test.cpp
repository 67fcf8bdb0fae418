#include <gmock/gmock.h>

#include "tests/providers/rig.h"

// What every provider must do when calls fail, lists lag or the broker dies.
namespace capacity::test {
namespace {

using standins::Fault;

// How many rounds an order takes to come, and then to go.
std::pair<int, int> rounds_of_a_life(Rig& rig) {
  int up = 0;
  int down = 0;
  const auto key = rig.order(2);
  rig.until([&] { return ++up > 0 && rig.views[key].phase == OrderView::Phase::kGranted; });
  rig.release(key);
  rig.until([&] { return ++down > 0 && rig.orders.empty(); });
  return {up, down};
}

void run_rounds(Rig& rig, int rounds) {
  if (rounds > 0) rig.until([&] { return --rounds == 0; });
}

void die_before_committing(Rig& rig) {
  rig.round(false);
  rig.restart();
}

// Where the cloud cannot recognise a repeat, giving the order up is as good as finishing it.
void expect_delivered_once(Rig& rig, const OrderKey& key, int boots_before) {
  if (rig.until(key, OrderView::Phase::kGranted)) {
    EXPECT_EQ(rig.boots() - boots_before, 2);
  } else {
    EXPECT_FALSE(rig.source.traits.idempotent)
        << (rig.errors.empty() ? "" : rig.errors.back().message);
    EXPECT_LE(rig.boots() - boots_before, 2);
  }
}

void expect_nothing_appears_later(Rig& rig) {
  rig.pass(5min);
  EXPECT_THAT(rig.cloud->resources(), testing::IsEmpty());
  EXPECT_THAT(rig.running(), testing::IsEmpty());
}

void cancel_at_each_stage(Rig& rig, bool dying) {
  const auto rounds = rounds_of_a_life(rig).first;
  for (int stage = 0; stage <= rounds; ++stage) {
    SCOPED_TRACE(fmt::format("after {} rounds", stage));
    rig.order(2);
    run_rounds(rig, stage);
    if (dying) die_before_committing(rig);
    ASSERT_TRUE(rig.release_all());
    expect_nothing_appears_later(rig);
  }
}

TEST_P(Conformance, CancelsAtEachStage) {
  Rig rig(GetParam());
  cancel_at_each_stage(rig, false);
}

TEST_P(Conformance, CancelsAtEachStageAfterAnUncommittedStep) {
  Rig rig(GetParam());
  cancel_at_each_stage(rig, true);
}

TEST_P(Conformance, CancelsAtEachStageWhileStockIsOut) {
  Rig rig(GetParam());
  const auto rounds = rounds_of_a_life(rig).first;
  for (int stage = 0; stage <= rounds; ++stage) {
    rig.cloud->set_stock(Rig::kSource, 0);
    rig.order(2);
    run_rounds(rig, stage);
    ASSERT_TRUE(rig.release_all()) << "after " << stage << " rounds";
    rig.cloud->set_stock(Rig::kSource, 6);
    expect_nothing_appears_later(rig);
  }
}

TEST_P(Conformance, IsNotFooledByListsThatLag) {
  Rig rig(GetParam());
  rig.control({"lag", "10s"});
  rig.obtain(2);
  EXPECT_EQ(rig.boots(), 2);
  EXPECT_TRUE(rig.release_all());
  cancel_at_each_stage(rig, false);
  cancel_at_each_stage(rig, true);
}

TEST_P(Conformance, OrdersOnceWhereverTheBrokerDies) {
  Rig rig(GetParam());
  const auto rounds = rounds_of_a_life(rig).first;
  for (const auto* lag : {"0s", "10s"}) {
    rig.control({"lag", lag});
    for (int stage = 0; stage <= rounds; ++stage) {
      SCOPED_TRACE(fmt::format("after {} rounds, with a lag of {}", stage, lag));
      const auto boots = rig.boots();
      const auto key = rig.order(2);
      run_rounds(rig, stage);
      die_before_committing(rig);
      expect_delivered_once(rig, key, boots);
      ASSERT_TRUE(rig.release_all());
    }
  }
}

TEST_P(Conformance, ReleasesWhereverTheBrokerDies) {
  Rig rig(GetParam());
  const auto rounds = rounds_of_a_life(rig).second;
  for (int stage = 0; stage < rounds; ++stage) {
    rig.release(rig.obtain(2));
    run_rounds(rig, stage);
    die_before_committing(rig);
    ASSERT_TRUE(rig.release_all()) << "after " << stage << " rounds";
  }
}

TEST_P(Conformance, NeedsNoMemoryBetweenRounds) {
  Rig rig(GetParam());
  const auto key = rig.order(2);
  const auto forgetting = [&](const std::function<bool()>& done) {
    return rig.until([&] {
      rig.restart();
      return done() || rig.orders.empty();
    });
  };
  EXPECT_TRUE(forgetting([&] { return rig.views[key].phase == OrderView::Phase::kGranted; }));
  EXPECT_EQ(rig.boots(), rig.source.traits.idempotent ? 2 : std::min(2, rig.boots()));
  rig.release(key);
  EXPECT_TRUE(forgetting([] { return false; }));
  EXPECT_TRUE(rig.release_all());
}

// Lives an order's life once for each kind of call in it, with that call going wrong.
void with_a_fault_in_each_call(Rig& rig, Fault::Kind kind) {
  rounds_of_a_life(rig);
  std::set<std::string> actions;
  for (const auto& call : rig.cloud->calls()) actions.insert(call.action);
  for (const auto& action : actions) {
    SCOPED_TRACE(action);
    rig.restart();
    rig.cloud->add_fault({kind, action, 2});
    const auto boots = rig.boots();
    expect_delivered_once(rig, rig.order(2), boots);
    ASSERT_TRUE(rig.release_all());
    rig.cloud->clear_faults();
  }
}

TEST_P(Conformance, OrdersOnceWhicheverReplyIsLost) {
  Rig rig(GetParam());
  with_a_fault_in_each_call(rig, Fault::Kind::kLoseReply);
  EXPECT_TRUE(rig.had_error(CloudError::Kind::kUnknown));
}

TEST_P(Conformance, CarriesOnAfterAServerError) {
  Rig rig(GetParam());
  with_a_fault_in_each_call(rig, Fault::Kind::kFail);
  EXPECT_TRUE(rig.had_error(CloudError::Kind::kUnknown));
}

TEST_P(Conformance, BacksOffWhenThrottled) {
  Rig rig(GetParam());
  with_a_fault_in_each_call(rig, Fault::Kind::kThrottle);
  ASSERT_FALSE(rig.errors.empty());
  for (const auto& error : rig.errors) {
    EXPECT_EQ(error.kind, CloudError::Kind::kThrottled) << error.message;
  }
}

TEST_P(Conformance, ReportsNoMachineLostWhileTheCloudIsDown) {
  Rig rig(GetParam());
  const auto key = rig.obtain(2);
  rig.cloud->add_fault({Fault::Kind::kFail, "", 1000});
  for (int n = 0; n < 5; ++n) {
    rig.round();
    rig.pass(5min);
  }
  EXPECT_EQ(rig.orders.at(key).machines.size(), 2U);
  EXPECT_EQ(rig.orders.at(key).goal, OrderSpec::Goal::kUp);
  EXPECT_TRUE(rig.had_error(CloudError::Kind::kUnknown));
  rig.cloud->clear_faults();
  EXPECT_TRUE(rig.release_all());
}

}  // namespace
}  // namespace capacity::test
