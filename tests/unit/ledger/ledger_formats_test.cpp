#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "ledger/history.h"
#include "ledger/ledger.h"
#include "ledger/schema.h"
#include "system/files.h"

namespace capacity {
namespace {

// format_1.sql is the dump of a broker's ledger with one job ended, one running and one queued, in
// a paused pool. It is never edited: every later release must still read it.
class LedgerFormats : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    path = folder + "/ledger.db";
    Database(path).script(
        read_file(CAPACITY_SOURCE_DIR "/tests/unit/ledger/format_1.sql")->c_str());
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  static std::string value_in(const std::string& file, const std::string& sql) {
    std::string value;
    Database(file).run(sql, {}, [&](const Database::Row& row) { value = row.text(); });
    return value;
  }

  // Upgrades as a later release would, which has these steps more.
  void upgrade_with(std::initializer_list<const char*> steps) const {
    std::vector formats(ledger_formats().begin(), ledger_formats().end());
    formats.insert(formats.end(), steps);
    Database database(path);
    upgrade_ledger(database, path, formats);
  }

  static void expect_the_first_releases_records(const std::string& file) {
    const auto ledger = Ledger::open(file);
    ASSERT_TRUE(ledger) << ledger.error();
    const auto state = (*ledger)->load().value();
    ASSERT_EQ(state.fleet.machines().size(), 1U);
    const Machine& machine = state.fleet.machines().begin()->second;
    EXPECT_EQ(machine.state, Machine::State::kServing);
    EXPECT_EQ(machine.stint.price, Money{600'000});
    EXPECT_EQ(state.fleet.order_of(machine).purpose, job_purpose({2}));
    EXPECT_EQ(state.fleet.orders().size(), 2U);
    EXPECT_EQ(state.paused.at("a100").by, "root");
    EXPECT_EQ((*ledger)->latest_run("1").value()->outcome, "COMPLETED");
    EXPECT_FALSE(history::cloud_changes_since(file, {})->empty());
  }

  std::string folder = testing::TempDir() + "ledger-XXXXXX";
  std::string path;
};

TEST_F(LedgerFormats, TheFirstIsStillRead) { expect_the_first_releases_records(path); }

TEST_F(LedgerFormats, AnUpgradeTakesEveryStepAndKeepsACopyToGoBackTo) {
  upgrade_with({"ALTER TABLE orders ADD COLUMN note TEXT", "UPDATE orders SET note = 'moved'"});
  EXPECT_EQ(value_in(path, "SELECT count(*) FROM orders WHERE note = 'moved'"), "3");
  EXPECT_EQ(value_in(path, "PRAGMA user_version"), std::to_string(ledger_formats().size() + 2));

  const auto newer = read_file(path);
  EXPECT_THAT(Ledger::open(path).error(), testing::HasSubstr("newer release"));
  EXPECT_EQ(read_file(path), newer);
  expect_the_first_releases_records(path + ".format1");
}

TEST_F(LedgerFormats, AnUpgradeThatFailsChangesNothing) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT(
        [&] {
          upgrade_with({"DELETE FROM orders", "UPDATE nowhere SET x = 1"});
        },
        testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("nowhere")));
  }
  expect_the_first_releases_records(path);
}

TEST_F(LedgerFormats, AnotherProgramsDatabaseIsLeftAlone) {
  const auto other = folder + "/other.db";
  Database(other).script("CREATE TABLE theirs (x)");
  const auto before = read_file(other);
  EXPECT_THAT(Ledger::open(other).error(), testing::HasSubstr("another program's"));
  EXPECT_EQ(read_file(other), before);
}

TEST_F(LedgerFormats, ABackupHasTheLastCommitOfARunningBrokerAndReplacesNothing) {
  const auto held = std::move(Ledger::open(path).value());
  auto state = held->load().value();
  state.paused.edit("l4") = {"admin"};
  ASSERT_TRUE(held->commit(state, {}, {{from_epoch(2'000'000'000), Event::Kind::kCloudChange}}));

  const auto copy = folder + "/copy.db";
  ASSERT_TRUE(Ledger::back_up(path, copy, Time{}));
  EXPECT_EQ(Ledger::open(copy).value()->load()->paused, state.paused);
  EXPECT_THAT(Ledger::back_up(path, path, Time{}).error(), testing::HasSubstr("exists already"));
  EXPECT_THAT(Ledger::back_up(path, folder + "/no/copy", Time{}).error(),
              testing::HasSubstr("No such file"));
  EXPECT_FALSE(Ledger::back_up(folder + "/missing.db", folder + "/empty.db", Time{}));
  EXPECT_FALSE(std::filesystem::exists(folder + "/missing.db"));
}

}  // namespace
}  // namespace capacity
