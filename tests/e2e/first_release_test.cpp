#include <gmock/gmock.h>

#include "ledger/database.h"
#include "ledger/ledger.h"
#include "model/samples.h"
#include "node/spool.h"
#include "system/files.h"
#include "tests/e2e/harness/sandbox.h"

// Release 0.1 wrote the files in first_release, and printed that bill from them.
namespace capacity::e2e {
namespace {

std::string first_release(const std::string& name) {
  return CAPACITY_SOURCE_DIR "/tests/e2e/first_release/" + name;
}

class FirstRelease : public SandboxTest {
 protected:
  // The last job's machine sent these records late. Today's code must make the same of them.
  static void take_in_spool_again(const std::string& path) {
    const auto ledger = std::move(Ledger::open(path).value());
    auto state = ledger->load().value();
    auto run = ledger->find_run({5}, 0).value().value();
    const auto stored = run.record;
    run.usage = {};
    run.record.sampled_gpu_seconds = 0;
    run.record.nodes.front().closed.reset();
    for (const auto& line : lines_of(read_file(first_release("spool.txt")).value()))
      apply_record(run, parse_record(line).value());
    EXPECT_EQ(run.record, stored);
    state.jobs.runs.put(run);
    ASSERT_TRUE(ledger->commit(state, {}, {}));
  }
};

TEST_F(FirstRelease, ItsLedgerSpoolCreditsAndClosedMonthGiveTheSameBill) {
  up({.config = read_file(first_release("capacity.toml")).value() +
                fmt::format("[billing]\ntime_zone = 'UTC'\ndirectory = '{}'\n", work()),
      .flags = "--no-broker"});
  sh(fmt::format("cp {}* .", first_release("")));
  const auto ledger = dir() + "/state/broker/ledger.db";
  Database(ledger).script(contents("ledger.sql").c_str());
  take_in_spool_again(ledger);
  sh(fmt::format("chown --reference={}/state/broker {}*", dir(), ledger));
  sandbox("broker start");
  EXPECT_EQ(sh("sbill --input sacct.txt $(cat options.txt)") + "\n", contents("bill.csv"));
}

}  // namespace
}  // namespace capacity::e2e
