#include "ledger/ledger.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "ledger/database.h"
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
  w.state().windows.edit("team") = {"team", "a100", w.now + 1min, w.now + 4min,
                                    1min,   1,      {"speech"},   {"plain"}};
  auto kept = exclusive_job({"spot", "flex"}, 2);
  kept.tag.keep = 1min;
  kept.tag.max_cost = Money{900'000'000};
  w.submit(kept);
  w.submit(small_job());
  const auto began = w.now;
  const Ledger& ledger = *w.broker.real().ledger;
  for (int step = 0; step < 60; ++step) {
    w.run_for(step < 20 ? 7s : 30s);
    auto back = ledger.load().value();
    for (const auto& [id, machine] : w.state().fleet.machines()) {
      back.fleet.update(
          back.fleet.machines().at(id),
          [hosts_id = machine.hosts_id](Machine& not_stored) { not_stored.hosts_id = hosts_id; });
    }
    const auto stored = [](const State& s) {
      return std::tie(s.fleet.orders(), s.fleet.machines(), s.jobs.runs.all(), s.jobs.memory,
                      s.jobs.spent, s.sourcing.searches, s.sourcing.sources, s.sourcing.warm_peaks,
                      s.nodes.memory, s.windows, s.alerts);
    };
    ASSERT_TRUE(stored(back) == stored(w.state())) << "step " << step;
  }
  EXPECT_TRUE(ledger.load()->jobs.runs.all().empty());
  EXPECT_EQ(ledger.latest_run("1").value()->outcome, "COMPLETED");
  const auto books = w.ask(api::GetBooks{began, w.now}).value();
  EXPECT_EQ(books.runs.size(), 2U);
  EXPECT_EQ(books.stints.size(), w.stints.size());
  EXPECT_TRUE(w.ask(api::GetBooks{w.now, w.now + 1h})->stints.empty());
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

}  // namespace
}  // namespace capacity::model
