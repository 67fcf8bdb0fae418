#include "model/cluster.h"
#include "system/clock.h"
#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

constexpr const char* kOneGpu = "--gres=gpu:a100:1 -t 10";

// The default config, with the semi-static set's lease replaced by these lines.
std::string with_warm_keys(const std::string& lines) {
  return replaced(default_config(), "lease = \"7d\"", lines);
}

class WarmSets : public SandboxTest {
 protected:
  std::string reservations() const { return sh("scontrol -o show reservations"); }
  std::string node_that_powers_up_for(const std::string& job) const {
    wait_until_queued(job);
    auto node = job_field(job, "NodeList");
    wait_for_output("scontrol show node " + node, "POWERING_UP");
    return node;
  }
  std::string machine_of(const std::string& job) const {
    return address_of(job_field(job, "NodeList"));
  }
};

TEST_F(WarmSets, TenShortJobsInARowTakeOneOrderAndStartAtOnce) {
  up({.config = with_warm_keys("idle = \"15s\"")});
  for (int i = 0; i < 10; ++i) {
    const auto job = submit(kOneGpu);
    wait_for_state(job, "COMPLETED");
    const auto waited =
        sh(fmt::format("export SLURM_TIME_FORMAT=%s; squeue -h -t all -j {} -O "
                       "StartTime,SubmitTime | awk '{{print $1 - $2}}'",
                       job));
    EXPECT_TRUE(i == 0 || std::stoi(waited) <= 5) << "job " << job << " waited " << waited << " s";
    EXPECT_THAT(job_field(job, "admin_comment"), HasSubstr("mode=semi-static"));
  }
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(1));
  wait_until_nothing_left();
  wait_for_output("scontrol show reservations", "No reservations");
}

// Real daemons get there only by a race, so the test sends the broker's drain for it.
TEST_F(WarmSets, ADrainThatArrivesAfterAJobIsLiftedAndTheMachineStaysShared) {
  up();
  const auto drain = [&](const std::string& node) {
    sh(fmt::format("scontrol update node={} state=drain reason='{}'", node, kSeenIdle));
  };
  const auto first = submit(kOneGpu, kUntilFinished);
  wait_for_state(first, "RUNNING");
  const auto node = job_field(first, "NodeList");
  drain(node);
  wait_for_output("sinfo -h -N -o '%T %E' -n " + node, "mixed none");
  const auto second = submit(kOneGpu, kUntilFinished);
  wait_for_state(second, "RUNNING");
  EXPECT_EQ(job_field(second, "NodeList"), node);
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(1));

  drain("a100-excl-1");
  wait_for_output("sinfo -h -N -o '%T %E' -n a100-excl-1", "idle~ none");
  const auto third = submit(std::string("-p a100-excl -w a100-excl-1 ") + kOneGpu);
  wait_for_state(third, "COMPLETED");
}

TEST_F(WarmSets, ASweepOfSixteenOneGpuTasksUsesTwoMachines) {
  up();
  submit("--array=1-16 --gres=gpu:a100:1 -t 3:00:00", "until [ -e done ]; do sleep 2; done");
  wait_until("all tasks run", [&] { return sh("squeue -h -t R | wc -l") == "16"; });
  EXPECT_EQ(machines_booted(), 2);
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(2));
}

TEST_F(WarmSets, AJobLongerThanTheRemainingLeaseLandsOnAnotherMachine) {
  up({.config = with_warm_keys("lease = \"1h\"")});
  const auto first = submit(kOneGpu, kUntilFinished);
  wait_for_state(first, "RUNNING");
  // A longer lease admits longer jobs, and the machine that we hold keeps the lease that it has.
  sh("sed -i 's/^lease = \"1h\"/lease = \"7d\"/' $CAPACITY_CONF");
  sh("scontrol update PartitionName=a100-semi MaxTime=6-0");
  sandbox("broker reload");
  const std::string longer = "--gres=gpu:a100:1 -t 3:00:00";
  wait_for_output("sbatch --test-only " + longer + " --wrap true 2>&1", "partition a100-semi");

  const auto second = submit(longer, kUntilFinished);
  wait_for_state(second, "RUNNING");
  EXPECT_EQ(job_field(second, "Partition"), "a100-semi");
  EXPECT_NE(machine_of(second), machine_of(first));
}

TEST_F(WarmSets, ASecondUserNeverSharesAUserExclusiveMachine) {
  SKIP_UNLESS_ROOT();
  up();
  const auto options = std::string("--exclusive=user ") + kOneGpu;
  const auto first = submit(options, kUntilFinished, kUser1);
  const auto other = submit(options, kUntilFinished, kUser2);
  wait_for_state(first, "RUNNING");
  wait_for_state(other, "RUNNING");
  const auto same_user = submit(options, kUntilFinished, kUser1);
  wait_for_state(same_user, "RUNNING");
  EXPECT_NE(machine_of(other), machine_of(first));
  EXPECT_EQ(machine_of(same_user), machine_of(first));
  EXPECT_THAT(job_field(first, "admin_comment"), HasSubstr("mode=user-exclusive"));
}

TEST_F(WarmSets, TheMinimumIsKeptWithNoJobAndReplacedBeforeItsLeaseEnds) {
  up({.config = with_warm_keys("min_machines = 1\nidle = \"1s\"\nlease = \"1h\"")});
  wait_until("a node is up", [&] {
    return sh("sinfo -h -N -p a100-semi -o %T | grep -c '^idle$' || true") == "1";
  });
  const auto job = submit(kOneGpu);
  wait_for_state(job, "COMPLETED");
  EXPECT_EQ(machines_booted(), 1);

  // A wider margin brings the end of its useful life within the lead.
  const auto old = sandbox("machines");
  sh("sed -i -e 's/^rate = 2.50/&\\nmargin = \"50m\"/' -e 's/^lease = \"1h\"/lease = \"7d\"/' "
     "$CAPACITY_CONF");
  wait_until("it has been replaced", [&] {
    const auto now = sandbox("machines");
    EXPECT_THAT(now, Not(IsEmpty()));
    return lines_of(now).size() == 1 && now != old;
  });
  EXPECT_EQ(machines_booted(), 2);
}

TEST_F(WarmSets, ACpuOnlyPoolScalesToZeroAndBillsByTheMachineHour) {
  up({.config = default_config() + R"(
[pool.class]
cpus = 4
memory = "8G"
max_machines = 2
rate = 3600

[pool.class.semi_static]
max_machines = 2
idle = "3s"

[[pool.class.source]]
name = "class-on-demand"
cloud = "google"
kind = "on-demand"
zones = ["us-central1-a"]
template = "slurm-class"
price = 0.15
)"});
  const auto job = submit("-p class -c 4 -t 10", "sleep 3");
  wait_for_state(job, "COMPLETED");
  EXPECT_EQ(job_field(job, "Partition"), "class-semi");
  wait_until_nothing_left();
  EXPECT_EQ(billed(job), "0");
  EXPECT_GE(std::stod(billed(job, "cost")), 3);
  EXPECT_LE(std::stod(billed(job, "cost")), std::stod(accounted(job, "ElapsedRaw")));
}

TEST_F(WarmSets, AnAdminsDrainAndReservationAreLeftAsTheyAre) {
  up();
  sh("scontrol create reservation Reservation=repairs Users=root Nodes=a100-semi-4 "
     "StartTime=now+1day Duration=60 Flags=MAINT");
  const auto before = sh("scontrol show reservation repairs");
  sh("scontrol update NodeName=a100-semi-3 State=DRAIN Reason=never");
  const auto job = submit(kOneGpu, kUntilFinished);
  wait_for_state(job, "RUNNING");
  const auto node = job_field(job, "NodeList");
  sh("scontrol update NodeName=" + node + " State=DRAIN Reason='look at this'");
  finish(job);
  wait_for_state(job, "COMPLETED");
  wait_until_nothing_left();
  wait_until("the fence has gone", [&] { return lines_of(reservations()).size() == 1; });
  wait_for_output("sinfo -h -N -o '%T %E' -n " + node, "drained~ look at this");

  const auto next = submit(kOneGpu);
  wait_for_state(next, "COMPLETED");
  EXPECT_NE(job_field(next, "NodeList"), node);
  EXPECT_EQ(sh("sinfo -h -N -o '%T %E' -n a100-semi-3," + node + " | sort"),
            "drained~ look at this\ndrained~ never");
  EXPECT_EQ(sh("scontrol show reservation repairs"), before);
}

TEST_F(WarmSets, AnAdminsDrainOfANodeThatStillPowersUpOutlastsIt) {
  up();
  sandbox("stock flex 0");
  for (const std::string partition : {"a100-semi", "a100-excl"}) {
    const auto job = submit(fmt::format("--dws -p {} {}", partition, kOneGpu));
    const auto node = node_that_powers_up_for(job);
    sh("scontrol update NodeName=" + node + " State=DRAIN Reason='look at this'");
    wait_for_output("sinfo -h -N -o '%T %E' -n " + node, "drained~ look at this");
    sh("scancel " + job);
  }
}

TEST_F(WarmSets, ANodeThatStillPowersUpWaitsAWhileForAJobInLineAndThenGoes) {
  up();
  sandbox("stock flex 0");
  const auto job = submit(kOneGpu);
  const auto node = node_that_powers_up_for(job);
  sh("scontrol update NodeName=a100-semi-4 State=DRAIN Reason=never");
  const auto stuck = submit(std::string("-w a100-semi-4 ") + kOneGpu);
  const auto cancelled = wall_clock();
  sh("scancel " + job);
  wait_for_output("sinfo -h -N -o %T -n " + node, "idle~");
  EXPECT_GE(wall_clock() - cancelled, 30s);
  EXPECT_EQ(job_field(stuck, "State"), "PENDING");
}

}  // namespace
}  // namespace capacity::e2e
