#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class ConformanceCommand : public SandboxTest {};

TEST_F(ConformanceCommand, AsksFirstPassesBesideTheBrokerAndReleasesOnASignal) {
  up();
  const std::string command = "scapacity conformance gce-on-demand ";
  EXPECT_THAT(attempt(command + "--max-cost 50 --yes").errors, HasSubstr("raise that to 50.75"));
  EXPECT_THAT(attempt(command + "--max-cost 51 </dev/null").errors, HasSubstr("add --yes"));
  EXPECT_THAT(calls("instances.bulkInsert"), testing::IsEmpty());

  EXPECT_THAT(sh(command + "--max-cost 51 --yes --output report"), HasSubstr("at most $50.75"));
  EXPECT_THAT(contents("report"), HasSubstr("passed     nothing left"));
  EXPECT_THAT(contents("report"), HasSubstr("passed     grant: 2 machines came"));
  EXPECT_THAT(calls("instances.bulkInsert"), Not(testing::IsEmpty()));
  EXPECT_THAT(contents("report"), Not(HasSubstr("may be billing")));
  EXPECT_EQ(billable(), "");
  EXPECT_EQ(attempt(command + "--max-cost 51 --output report </dev/null").status, 1);
  EXPECT_THAT(contents("report.1"), HasSubstr("passed     nothing left"));

  sandbox("stock flex 0");
  start("waiting", "echo $BASHPID > pid; exec scapacity conformance flex --max-cost 28 --yes");
  wait_for_output("cat waiting.out", "passed     withdrawal");
  wait_until("its main order waits", [&] { return !billable().empty(); });
  sh("kill -TERM $(cat pid)");
  EXPECT_EQ(wait_for_status("waiting"), 1);
  EXPECT_THAT(contents("conformance-flex.txt"), HasSubstr("the run was interrupted"));
  EXPECT_EQ(billable(), "");
  wait_until_nothing_left();
  EXPECT_THAT(sh("cat " + dir() + "/log/capacityd.log"), Not(HasSubstr("with our mark")));
}

}  // namespace
}  // namespace capacity::e2e
