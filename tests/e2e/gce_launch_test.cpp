#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Le;
using ::testing::SizeIs;

class GceLaunch : public SandboxTest {
 protected:
  void up_with_spot() {
    up({.config = default_config() + R"(
[[pool.a100.source]]
name = "gce-spot"
cloud = "google"
kind = "spot"
zones = ["us-central1-a"]
template = "slurm-a100"
price = 9.00
)"});
  }

  std::string scheduling(const CloudCall& call, const std::string& key) const {
    return sh(fmt::format("jq -r .instanceProperties.scheduling.{} <<< {}", key,
                          shell_quoted(call.body)));
  }
};

TEST_F(GceLaunch, OnDemandAndSpotTakeOneBulkInsertWithARunLimit) {
  up_with_spot();
  const struct {
    const char* source;
    const char* model;
  } cases[] = {{"gce-on-demand", "STANDARD"}, {"spot", "SPOT"}};
  std::size_t launches = 0;
  for (const auto& c : cases) {
    SCOPED_TRACE(c.source);
    const auto job = submit(fmt::format("--capacity={} -N2 --gres=gpu:a100:8 -t 90", c.source),
                            "srun printenv SLURMD_NODENAME");
    wait_for_state(job, "COMPLETED");
    EXPECT_THAT(lines_of(output_of(job)), SizeIs(2));
    wait_until_nothing_left();

    const auto inserts = calls("instances.bulkInsert");
    ASSERT_THAT(inserts, SizeIs(++launches));
    EXPECT_EQ(scheduling(inserts.back(), "provisioningModel"), c.model);
    EXPECT_EQ(scheduling(inserts.back(), "instanceTerminationAction"), "DELETE");
    EXPECT_THAT(Seconds(std::stoi(scheduling(inserts.back(), "maxRunDuration.seconds"))),
                AllOf(Ge(100min), Le(135min)));
  }
  EXPECT_THAT(calls("resizeRequests.insert"), IsEmpty());
}

TEST_F(GceLaunch, AJobThatIsShortOfStockHoldsNoMachineAndRunsOnceThereIsEnough) {
  up();
  sandbox("stock gce-on-demand 1");
  const auto job = submit("--capacity=on-demand -N2 --gres=gpu:a100:8 -t 90");
  wait_for_output("scapacity why " + job, "out of stock");
  EXPECT_EQ(billable(), "");
  sandbox("stock gce-on-demand 2");
  wait_for_state(job, "COMPLETED");
  wait_until_nothing_left();
  EXPECT_EQ(machines_booted(), 2);
}

TEST_F(GceLaunch, APreemptedSpotJobRunsAgainOnANewMachine) {
  up_with_spot();
  const auto job = submit("--capacity=spot --gres=gpu:a100:8 -t 90",
                          "touch run-${SLURM_RESTART_COUNT:-0}; " + std::string(kUntilFinished));
  wait_for_output("ls", "run-0");
  sandbox("control preempt " + address_of(job_field(job, "NodeList")));
  wait_for_output("ls", "run-1");
  finish(job);
  wait_for_state(job, "COMPLETED");
  wait_until_nothing_left();
  EXPECT_EQ(machines_booted(), 2);
  EXPECT_THAT(sh("cat " + dir() + "/log/capacityd.log"), HasSubstr("preempted"));
}

TEST_F(GceLaunch, ARunThatFollowsTheLossOfOneMachineOrOfAllIsBilled) {
  up_with_spot();
  const auto job = submit("--capacity=spot -N2 --gres=gpu:a100:8 -t 90",
                          "touch run-${SLURM_RESTART_COUNT:-0}; " + std::string(kUntilFinished));
  const auto preempt = [&](std::size_t count) {
    const auto nodes = lines_of(sh("scontrol show hostnames " + job_field(job, "NodeList")));
    for (std::size_t i = 0; i < count; ++i) sandbox("control preempt " + address_of(nodes.at(i)));
  };
  wait_for_output("ls", "run-0");
  preempt(1);
  wait_for_output("ls", "run-1");
  EXPECT_THAT(sh("sacct -nPXD -o State -j " + job), testing::StartsWith("NODE_FAIL"));
  sandbox("broker kill");
  preempt(2);
  sandbox("broker start");
  wait_for_output("ls", "run-2");
  const auto node = sh("scontrol show hostnames " + job_field(job, "NodeList") + " | head -1");
  wait_until("it has run for some seconds", [&] { return job_field(job, "TimeUsed") >= "0:03"; });
  finish(job);
  wait_for_output("sbill --job " + job + " | grep -E ' " + node + " +(used|unknown|charged) '",
                  node);
  wait_until_nothing_left();
  // Slurm 22.05 leaks the last run's GPUs, and the admin is told.
  if (sh("sinfo -h -p a100-excl -O GresUsed").find(":8") != std::string::npos) {
    EXPECT_THAT(sh("cat " + dir() + "/log/capacityd.log"), HasSubstr("scontrol reconfigure"));
  }
}

}  // namespace
}  // namespace capacity::e2e
