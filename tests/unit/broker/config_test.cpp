#include <gmock/gmock.h>

#include "capacity/pool.h"
#include "ledger/database.h"
#include "tests/simulator/world.h"

// The plugin takes a new file at once, so the broker must too, whatever it holds.
namespace capacity::model {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class NewConfig : public ::testing::Test {
 protected:
  void SetUp() override {
    auto lasting = exclusive_job();
    lasting.runs_for = 20min;
    job = w.submit(lasting);
    ASSERT_TRUE(w.reaches(job, kRunning));
  }

  void write() {
    w.broker.write_file(next);
    w.run_for(3s);
  }

  void expect_it_drains() {
    ASSERT_TRUE(w.run_until([&] { return w.is_clean(); }));
    EXPECT_EQ(w.job(job).slurm_state, "COMPLETED");
    w.run_for(3s);
    EXPECT_THAT(w.ask(api::GetStatus{})->problems, IsEmpty());
  }

  World w;
  Config next = w.broker.file();
  JobId job;
};

TEST_F(NewConfig, ARemovedSourceDrainsWhileTheNewRateHoldsAtOnce) {
  Pool& pool = next.pools[0];
  pool.sources.erase(pool.sources.begin());
  pool.semi_static->sources = pool.user_exclusive->sources = {"plain"};
  pool.rate = Money{9'000'000};
  write();
  EXPECT_EQ(w.broker.config().pools[0].rate, pool.rate);
  EXPECT_THAT(w.ask(api::GetStatus{})->problems,
              Contains(HasSubstr("source flex of pool a100 has left the config")));
  w.broker.start();
  expect_it_drains();
  EXPECT_EQ(find_source(w.broker.config(), "flex"), nullptr);
}

TEST_F(NewConfig, ARemovedPoolDrains) {
  next.pools.clear();
  write();
  ASSERT_TRUE(w.run_until([&] { return w.cloud.is_empty(); }));
  EXPECT_EQ(w.job(job).slurm_state, "COMPLETED");
  w.run_for(5s);
  EXPECT_THAT(w.broker.config().pools, IsEmpty());
}

TEST_F(NewConfig, ASourceThatMovesOrdersNothingUntilItsOldMachinesAreGone) {
  next.clouds.at("google").settings.place["project"] = "another";
  write();
  const auto second = w.submit(exclusive_job());
  w.run_for(10min);
  EXPECT_THAT(w.cloud.placed, SizeIs(1));
  EXPECT_THAT(
      w.broker.config().clouds.at(find_source(w.broker.config(), "flex")->cloud).settings.place,
      IsEmpty());
  EXPECT_TRUE(w.reaches(second, kEnded));
}

TEST_F(NewConfig, AnOldReleasesConfigThatNoLongerParsesDoesNotLockTheBrokerOut) {
  w.broker.stop();
  Database(w.broker.config().broker.ledger)
      .script(
          "DELETE FROM memory WHERE kind = 'terms';"
          "INSERT INTO memory VALUES ('config', '', 'renamed_key = 1')");
  w.broker.start();
  expect_it_drains();
}

}  // namespace
}  // namespace capacity::model
