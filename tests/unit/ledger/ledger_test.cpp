#include "ledger/ledger.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "ledger/database.h"
#include "model/amend.h"
#include "system/files.h"
#include "tests/simulator/world.h"

namespace capacity::model {
namespace {

class Ledgers : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }
  std::string path() const { return folder_ + "/ledger.db"; }

 private:
  std::string folder_ = ::testing::TempDir() + "ledger-XXXXXX";
};

TEST_F(Ledgers, EveryStateComesBackAsItWasCommittedAndHistoryStays) {
  World w;
  w.cloud.stock["spot"] = 0;
  w.cloud.failing_boots = 1;
  w.state.windows["team"] = {"team", "a100", w.now + 1min, w.now + 4min,
                             1min,   1,      {"speech"},   {"plain"}};
  auto kept = exclusive_job({"spot", "flex"}, 2);
  kept.tag.keep = 1min;
  kept.tag.max_cost = Money{900'000'000};
  w.submit(kept);
  w.submit(small_job());
  const auto began = w.now;
  std::size_t stints = 0;
  for (int step = 0; step < 60; ++step) {
    w.run_for(step < 20 ? 7s : 30s);
    stints += w.stints.size();
    ASSERT_TRUE(Ledger::open(path()).value()->commit(w.state, std::exchange(w.stints, {}), {}));
    const auto back = Ledger::open(path()).value()->state();
    const auto stored = [](const State& s) {
      return std::tie(s.orders, s.machines, s.runs, s.jobs, s.spent, s.searches, s.sources, s.nodes,
                      s.warm_peaks, s.windows, s.alerts);
    };
    ASSERT_TRUE(stored(back) == stored(w.state)) << "step " << step;
  }
  const auto ledger = std::move(Ledger::open(path()).value());
  EXPECT_TRUE(ledger->state().runs.empty());
  EXPECT_EQ(ledger->latest_run("1").value()->outcome, "COMPLETED");
  EXPECT_EQ(ledger->runs_between(began, w.now)->size(), 2U);
  EXPECT_EQ(ledger->stints_between(began, w.now)->size(), stints);
  EXPECT_TRUE(ledger->stints_between(w.now, w.now + 1h)->empty());
}

TEST_F(Ledgers, OnlyItsOwnerCanReadItAndOnlyOneBrokerHoldsIt) {
  const auto held = Ledger::open(path());
  ASSERT_TRUE(held);
  for (const auto& file : {path(), path() + "-wal"}) {
    EXPECT_EQ(std::filesystem::status(file).permissions(), std::filesystem::perms{0600});
  }
  EXPECT_THAT(Ledger::open(path()).error(), ::testing::HasSubstr("another capacityd"));
}

TEST_F(Ledgers, ANewerOrDamagedOneIsRefusedAndLeftAsItIs) {
  Database(path()).script("PRAGMA user_version = 99");
  const auto newer = read_file(path());
  EXPECT_THAT(Ledger::open(path()).error(), ::testing::HasSubstr("newer release"));
  EXPECT_EQ(read_file(path()), newer);
  const std::string junk(4096, 'x');
  ASSERT_TRUE(write_file(path(), junk));
  EXPECT_THAT(Ledger::open(path()).error(), ::testing::HasSubstr("not a database"));
  EXPECT_EQ(read_file(path()), junk);
}

TEST(Successor, MustKeepThePlaceOfEveryLiveOrder) {
  World w;
  auto next = w.config;
  next.clouds[next.pools[0].sources[0].cloud].settings.place["project"] = "another";
  EXPECT_TRUE(check_successor(w.config, next, w.state));
  ASSERT_TRUE(w.reaches(w.submit(exclusive_job()), Job::State::kRunning));
  EXPECT_THAT(check_successor(w.config, next, w.state).error(), ::testing::HasSubstr("moved"));
}

TEST(Successor, MustKeepTheSourceOfEveryLiveOrder) {
  World w;
  auto next = w.config;
  next.pools[0].sources.erase(next.pools[0].sources.begin());
  ASSERT_TRUE(w.reaches(w.submit(exclusive_job()), Job::State::kRunning));
  EXPECT_THAT(check_successor(w.config, next, w.state).error(),
              ::testing::HasSubstr("source flex"));
  ASSERT_TRUE(w.run_until([&] { return w.is_clean(); }));
  EXPECT_TRUE(check_successor(w.config, next, w.state));
}

}  // namespace
}  // namespace capacity::model
