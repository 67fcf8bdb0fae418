#include <cstdlib>

#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

constexpr const char* kBookableSources = R"(
[pool.mega]
cpus = 96
memory = "1360G"
gpu = "mega"
gpus = 16
max_machines = 2
rate = 2.00

[[pool.mega.source]]
name = "mega-flex"
cloud = "google"
kind = "dws"
zones = ["us-central1-a"]
template = "slurm-mega"
price = 30.00

[[pool.h100.source]]
name = "block"
cloud = "aws"
kind = "capacity-block"
zones = ["us-east-1a"]
template = "slurm-h100"
instance_type = "p5.48xlarge"
price = 30.00
)";

class Windows : public SandboxTest {
 protected:
  // A weekly window that opened an hour ago and has two hours left.
  std::string open_window(const std::string& pool, int machines) const {
    const auto at = [&](const char* when, const char* form) {
      return sh(fmt::format("LC_ALL=C date -u -d '{}' +{}", when, form));
    };
    return fmt::format(R"(
[[pool.{}.window]]
name = "weekly"
days = ["{}"]
from = "{}"
to = "{}"
time_zone = "UTC"
machines = {}
accounts = ["vision"]
)",
                       pool, at("-1 hour", "%a"), at("-1 hour", "%H:%M"), at("+2 hours", "%H:%M"),
                       machines);
  }
  // A reservation can name only accounts that Slurm knows.
  void enrol(const std::string& user) const {
    sh("sacctmgr -i add account vision || true");
    sh("sacctmgr -i add user " + user + " account=vision");
  }
  void wait_for_spares(int count) const {
    wait_until("the window's machines are ready", [&] {
      return std::stoi(sh("scapacity status | grep -c ' spare .*window' || true")) == count;
    });
    wait_for_output("scontrol show reservations", "_window_");
  }
};

TEST_F(Windows, TheTeamsJobStartsAtOnceWithNoStockAndAQueueFullOfOthers) {
  SKIP_UNLESS_ROOT();
  up({.config = replaced(default_config(), "max_machines = 16", "max_machines = 4") +
                open_window("a100", 2),
      .flags = "--no-broker"});
  enrol(kUser1);
  sandbox("broker start");  // after the window has opened
  wait_for_spares(2);
  EXPECT_THAT(sh("scapacity window list"), AllOf(HasSubstr("2/2"), HasSubstr("best effort")));
  sandbox("stock flex 0");
  sandbox("stock gce-on-demand 0");
  submit("--array=1-12 --gres=gpu:a100:8 -t 60 -A speech", "true", kUser2);
  submit("--array=1-40 --gres=gpu:a100:1 -t 60 -A speech", "true", kUser2);
  wait_until("others wait on every name that they may use",
             [&] { return sh("squeue -h -t CF -p a100-excl | wc -l") == "4"; });

  const auto team = submit("-N2 --gres=gpu:a100:8 -t 60", kUntilFinished, kUser1);
  wait_for_state(team, "RUNNING", 10s);
  finish(team);
  wait_for_state(team, "COMPLETED");
  wait_for_spares(2);
  wait_for_state(submit("--gres=gpu:a100:1 -t 10", "true", kUser1), "COMPLETED");

  EXPECT_EQ(machines_booted(), 2);
  EXPECT_THAT(sh("squeue -h -t R,CD -A speech"), IsEmpty());
}

TEST_F(Windows, AWeeklyScrontabJobRunsOnItsSixteenGpuMachine) {
  SKIP_UNLESS_ROOT();
  const std::string path = "PATH=$PATH:" CAPACITY_SOURCE_DIR "/.deps; ";
  if (attempt(path + "command -v scrontab").status != 0 && std::getenv("CI") == nullptr) {
    GTEST_SKIP() << "scripts/fetch-scrontab provides scrontab";
  }
  up({.config = default_config() + kBookableSources + open_window("mega", 1)});
  enrol("root");
  wait_for_spares(1);
  sandbox("stock mega-flex 0");
  put("tab", fmt::format("#SCRON -A vision --gres=gpu:mega:16 -t 60 -D {}\n"
                         "#SCRON --comment=capacity:--dws,--max-cost=50\n"
                         "{} echo $SLURM_JOB_GPUS > retrained\n",
                         work(), sh("date -d '+80 seconds' '+%-M %-H * * %w'")));
  sh(path + "scrontab tab");
  EXPECT_THAT(sh("squeue -h -O admin_comment:200"), HasSubstr("max_cost=50.00"));
  wait_until(
      "it has run", [&] { return !contents("retrained").empty(); }, 240s);
  EXPECT_EQ(contents("retrained"), "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n");
  wait_for_spares(1);
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(1));
  EXPECT_THAT(sh("scapacity status"), Not(HasSubstr("Problem")));
  EXPECT_EQ(sh("squeue -h -O Reason"), "BeginTime");
}

TEST_F(Windows, AOneOffEndsWithNothingBillableOnceItsLastJobHas) {
  SKIP_UNLESS_ROOT();
  up();
  enrol(kUser1);
  const std::string add =
      "scapacity window add demo --pool l4 --machines 2 --accounts vision --from now --for 90s";
  EXPECT_THAT(attempt(add, kUser1).errors, HasSubstr("administrator"));
  EXPECT_THAT(sh(add), HasSubstr("best effort"));
  wait_for_spares(2);
  const auto job = submit("--gres=gpu:l4:1 -t 60", kUntilFinished, kUser1);
  wait_for_state(job, "RUNNING");

  wait_until("only the job's machine is left",
             [&] { return lines_of(sandbox("machines")).size() == 1; });
  EXPECT_THAT(sh("scapacity window list"), Not(HasSubstr("demo")));
  EXPECT_EQ(job_field(job, "State"), "RUNNING");
  finish(job);
  wait_for_state(job, "COMPLETED");
  wait_until_nothing_left();
  EXPECT_EQ(machines_booted(), 2);
  wait_for_output("scontrol show reservations", "No reservations");
}

TEST_F(Windows, OneThatIsShortRaisesAnAlertAndOneOnAReservationIsGuaranteed) {
  up({.config = fmt::format("notify_command = [\"tee\", \"-a\", \"{}/alerts\"]\n", work()) +
                default_config()});
  sh("sacctmgr -i add account vision || true");
  sandbox("stock l4-flex 0");
  sh("scapacity window add short --pool l4 --machines 1 --accounts vision --from now+3s --for 1h");
  wait_for_output("jq -r .alert alerts", "window-short");
  EXPECT_THAT(contents("alerts"), HasSubstr("0 of its 1 machine"));
  sh("scapacity window cancel short");
  wait_until_nothing_left();

  EXPECT_THAT(sh("scapacity window add safe --pool h100 --machines 2 --accounts vision "
                 "--from now+2h --for 1h --sources team"),
              HasSubstr("guaranteed"));
  const auto other = submit("--reservation-pool=team --gres=gpu:h100:8 -t 600");
  wait_for_output("scapacity why " + other, "kept free for window safe");
}

TEST_F(Windows, ABookingShowsItsTermsAndIsBoughtOnlyWhenConfirmed) {
  up({.config = default_config() + kBookableSources});
  const std::string add =
      "scapacity window add paper --machines 2 --accounts vision --from now+7d --for 2d --book "
      "--pool ";
  EXPECT_THAT(attempt(add + "a100").errors, HasSubstr("best effort"));

  const auto shown = attempt(add + "h100");
  EXPECT_EQ(shown.status, 1);
  EXPECT_THAT(shown.output, AllOf(HasSubstr("PRICE"), HasSubstr("$"), HasSubstr("cancel")));
  EXPECT_THAT(calls("PurchaseCapacityBlock"), IsEmpty());

  sandbox("fault lose-reply PurchaseCapacityBlock");
  EXPECT_THAT(attempt(add + "h100 --yes").errors, HasSubstr("not repeated"));
  EXPECT_NE(attempt(add + "h100 --yes").status, 0);
  EXPECT_THAT(calls("PurchaseCapacityBlock"), SizeIs(1));
  EXPECT_THAT(sh("scapacity status"), HasSubstr("unconfirmed"));

  sh("scapacity window cancel paper");
  EXPECT_THAT(sh(add + "h100 --yes"), HasSubstr("guaranteed"));
  EXPECT_THAT(sh("scapacity log"), HasSubstr("bought cr-"));
}

}  // namespace
}  // namespace capacity::e2e
