#include "ledger/history.h"

#include <gmock/gmock.h>

#include "ledger/ledger.h"
#include "pricing/spending.h"

namespace capacity {
namespace {

using ::testing::SizeIs;

// A ledger with one job an hour, each on a machine of its own for half an hour.
class History : public ::testing::Test {
 protected:
  static constexpr std::uint32_t kJobs = 2'400;

  void SetUp() override {
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    path = folder + "/ledger.db";
    ledger = std::move(Ledger::open(path).value());
    for (std::uint32_t id = 1; id <= kJobs; ++id) add_job(id, start + 1h * id, 30min);
    commit();
  }
  void TearDown() override { std::filesystem::remove_all(folder); }

  void add_job(std::uint32_t id, Time from, Seconds length) {
    const RunKey key{{id}, from};
    state.jobs.runs.erase(
        state.jobs.runs.put({.record = {.key = key, .pool = "l4", .nodes = {{"l4-excl-1"}}},
                             .label = std::to_string(id),
                             .uid = {id % 3},
                             .account = "vision",
                             .partition = "l4-excl",
                             .tres = "node=1,gres/gpu=1",
                             .started = from,
                             .ended = from + length,
                             .outcome = "COMPLETED"}));
    stints.push_back({.pool = "l4",
                      .gpus = 1,
                      .price = {4'000'000},
                      .rate = {2'000'000},
                      .use = Use::kJob,
                      .from = from,
                      .to = from + length,
                      .node = "l4-excl-1",
                      .run = key});
  }

  void commit() { ASSERT_TRUE(ledger->commit(state, std::exchange(stints, {}), {})); }

  Books read(
      const Viewer& viewer, const std::function<void()>& between_pages = [] {}) const {
    Books books{.next = Bookmark{}};
    while (books.next) {
      auto page =
          history::read_page(path, viewer, {start, start + 400 * kDay}, *books.next).value();
      EXPECT_LE(page.runs.size() + page.stints.size(), 2'000U);
      add_page(books, std::move(page));
      between_pages();
    }
    return books;
  }

  Cost cost_in(history::Period period) const {
    const Config config;
    const billing::Zone utc;
    const std::vector<billing::Credit> none;
    Cost cost;
    EXPECT_TRUE(history::read_batches(path, period, [&](const auto& runs, auto some) {
      cost +=
          tally_spending({config, utc, none, {period.from, period.to}}, runs, std::move(some), "");
    }));
    return cost;
  }

  const Time start = from_epoch(1'800'000'000);
  const Viewer admin{.admin = true, .sees_all_jobs = true};
  std::string folder = ::testing::TempDir() + "history-XXXXXX";
  std::string path;
  std::unique_ptr<Ledger> ledger;
  State state;
  std::vector<Stint> stints;
};

TEST_F(History, PagesGiveEachRowOnceThoughJobsEndInBetween) {
  auto added = kJobs;
  const auto books = read(admin, [&] {
    add_job(++added, start + 1min, 10min);
    commit();
  });
  // The last was added after the last page.
  EXPECT_THAT(books.runs, SizeIs(added - 1));
  EXPECT_THAT(books.stints, SizeIs(added - 1));
}

TEST_F(History, AUserGetsOnlyTheirOwnJobsAndNoPrices) {
  const auto books = read({.uid = {1}});
  EXPECT_FALSE(books.whole);
  ASSERT_THAT(books.runs, SizeIs(kJobs / 3));
  ASSERT_THAT(books.stints, SizeIs(kJobs / 3));
  for (const auto& stint : books.stints) {
    ASSERT_EQ(stint.run->job.value % 3, 1U);
    ASSERT_EQ(stint.price, Money{});
  }
}

TEST_F(History, BatchesAddUpToTheWhole) {
  const auto cost = cost_in({start, start + 400 * kDay});
  EXPECT_EQ(cost.charged.at("vision"), Money{1'000'000L * kJobs});
  EXPECT_EQ(cost.paid, Money{2'000'000L * kJobs});
}

TEST_F(History, PruningLeavesEveryOtherPeriodsBillAsItWas) {
  const history::Period billed{start + 10 * kDay, start + 70 * kDay};
  add_job(kJobs + 1, billed.from - kDay, 6 * kDay);
  add_job(kJobs + 2, billed.to - 5 * kDay, 7 * kDay);
  commit();
  const auto bills = [&] {
    const auto before = cost_in({start, billed.from});
    const auto after = cost_in({billed.to, start + 400 * kDay});
    return std::tuple(before.charged, before.paid, after.charged, after.paid);
  };
  const auto unpruned = bills();
  const auto not_needed = history::part_not_needed(path, billed).value();
  while (history::prune(path, billed.to, not_needed).value()) continue;
  EXPECT_EQ(bills(), unpruned);
  // The long jobs, and a day beside each, keep 12 of the 60 days.
  EXPECT_NEAR(read(admin).runs.size(), kJobs - 48 * 24, 4);
}

}  // namespace
}  // namespace capacity
