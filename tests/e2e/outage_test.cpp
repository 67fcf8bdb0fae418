#include <set>

#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::HasSubstr;
using ::testing::SizeIs;

class Outage : public SandboxTest {
 protected:
  void restart_broker() const {
    sandbox("broker kill");
    sandbox("broker start");
  }

  // A repeated call is harmless if it names the same group.
  std::size_t orders_placed() const {
    std::set<std::string> groups;
    for (const auto& call : calls("resizeRequests.insert")) {
      groups.insert(call.target.substr(0, call.target.find('?')));
    }
    return groups.size();
  }

  // Kills the broker while the cloud sits on this call, before ("delay") or after ("hold") acting.
  void kill_during(const std::string& action, const std::string& options) {
    for (const auto* fault : {"delay", "hold"}) {
      SCOPED_TRACE(fmt::format("{} {}", fault, action));
      const auto earlier_calls = calls(action).size();
      const int earlier_machines = machines_booted();
      sandbox(fmt::format("fault {} {} --cloud google", fault, action));
      const auto job = submit(options);
      wait_until("the call is under way", [&] { return calls(action).size() > earlier_calls; });
      sandbox("broker kill");
      sandbox("fault clear");
      sandbox("broker start");

      wait_for_state(job, "COMPLETED");
      wait_until_nothing_left();
      EXPECT_EQ(job_field(job, "RestartCnt"), "0");
      EXPECT_EQ(machines_booted(), earlier_machines + 1);
    }
  }

  void expect_site_jobs_to_run() const {
    wait_for_state(submit("-p site"), "COMPLETED");
    EXPECT_EQ(sh("srun -N2 echo ran"), "ran\nran");
  }
};

TEST_F(Outage, ABrokerKilledAtEachCallOfAnOrderOrdersOnce) {
  up();
  for (const auto* action :
       {"instanceTemplates.insert", "instanceGroupManagers.insert", "resizeRequests.insert"}) {
    kill_during(action, kOneL4);
  }
  EXPECT_EQ(orders_placed(), 6U);
}

TEST_F(Outage, ABrokerKilledAtEachCallOfAReleaseLeavesNothing) {
  up();
  for (const auto* action : {"instanceGroupManagers.delete", "instanceTemplates.delete"}) {
    kill_during(action, kOneL4);
  }
  EXPECT_EQ(orders_placed(), 4U);
}

TEST_F(Outage, ABrokerKilledAtEachCallOfALaunchLaunchesOnce) {
  up();
  for (const auto* action : {"instances.bulkInsert", "instances.delete"}) {
    kill_during(action, "--capacity=gce-on-demand --gres=gpu:a100:8 -t 90");
  }
}

TEST_F(Outage, ABrokerKilledInEachStateOfAnOrderCarriesOn) {
  up({.flags = "--no-broker --boot-seconds 4"});
  sandbox("stock l4-flex 0");
  const auto job = submit(kOneL4, "touch started; " + std::string(kUntilFinished));
  wait_for_state(job, "CONFIGURING");
  sandbox("broker start");
  wait_until_queued(job);
  restart_broker();
  sandbox("broker kill");
  sandbox("stock l4-flex 1");  // granted behind its back
  wait_until("a machine is on", [&] { return !sandbox("machines").empty(); });
  sandbox("broker start");
  wait_for_output("scapacity status", "l4-flex");
  restart_broker();
  wait_for_output("ls", "started");
  restart_broker();

  sandbox("broker kill");
  wait_until_chargeable(job);
  finish(job);
  wait_for_state(job, "COMPLETED");
  EXPECT_THAT(billable(), HasSubstr("l4-flex"));
  sandbox("broker start");
  wait_until_nothing_left();
  EXPECT_EQ(orders_placed(), 1U);
  EXPECT_EQ(machines_booted(), 1);
  EXPECT_NE(billed(job), "0");
}

TEST_F(Outage, ErrorsThrottlingAndLostRepliesCostNoSecondOrder) {
  up();
  for (const auto* fault :
       {"fail instanceTemplates.insert", "throttle instanceGroupManagers.insert",
        "lose-reply resizeRequests.insert", "lose-reply instanceGroupManagers.delete"}) {
    sandbox(fmt::format("fault {} --cloud google", fault));
  }
  wait_for_state(submit(kOneL4), "COMPLETED");
  wait_until_nothing_left();
  EXPECT_EQ(orders_placed(), 1U);
  EXPECT_EQ(machines_booted(), 1);
}

TEST_F(Outage, ASlurmctldRestartCostsNoMachineAndNoPlaceInTheQueue) {
  up();
  sandbox("stock l4-flex 1");
  const auto running = submit(kOneL4, kUntilFinished);
  wait_for_state(running, "RUNNING");
  const auto waiting = submit("--dws --gres=gpu:l4:1 -t 600");
  wait_until_queued(waiting);
  const auto held = billable();

  sandbox("slurmctld stop");
  wait_for_output("scapacity status", "Slurm");
  EXPECT_EQ(billable(), held);
  sandbox("slurmctld start");
  finish(running);
  wait_for_state(running, "COMPLETED");
  wait_for_state(waiting, "COMPLETED");
  wait_until_nothing_left();
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(2));
}

TEST_F(Outage, ACorruptOrLostLedgerCostsNoRunningJobItsMachine) {
  up();
  const auto job = submit(kOneL4, "touch started; " + std::string(kUntilFinished));
  wait_for_output("ls", "started");
  sandbox("broker kill");
  const auto ledger = dir() + "/state/broker/ledger.db";
  sh(fmt::format("rm -f {0}-* && head -c 9000 /dev/urandom >{0}", ledger));
  EXPECT_THAT(attempt("capacity-sandbox broker " + dir() + " start").errors, HasSubstr("ledger"));

  sh("rm " + ledger);
  sandbox("broker start");
  wait_for_output("scapacity status | grep serving", "l4-excl");
  wait_for_state(submit(kOneL4), "COMPLETED");
  EXPECT_EQ(job_field(job, "State"), "RUNNING");
  finish(job);
  wait_for_state(job, "COMPLETED");
  EXPECT_EQ(job_field(job, "RestartCnt"), "0");
  wait_until_nothing_left();
}

TEST_F(Outage, AJobKeepsItsMachineWhileSuspendedAndThroughAChangeOfProject) {
  up();
  const auto job = submit(kOneL4, "touch started; " + std::string(kUntilFinished));
  wait_for_output("ls", "started");
  sh("scontrol suspend " + job);
  sh("cp $CAPACITY_CONF good.toml && sed 's/^project *=.*/project = \"other\"/' good.toml "
     ">$CAPACITY_CONF");
  wait_for_output("scapacity status 2>&1", "has moved in the config");
  sh("cat good.toml >$CAPACITY_CONF");
  wait_for_state(submit(kOneL4), "COMPLETED");
  EXPECT_EQ(job_field(job, "State"), "SUSPENDED");
  sh("scontrol resume " + job);
  finish(job);
  wait_for_state(job, "COMPLETED");
  EXPECT_EQ(job_field(job, "RestartCnt"), "0");
  wait_until_nothing_left();
}

TEST_F(Outage, ResumingADrainedExclusiveNodeLetsNoSecondJobOntoItsMachine) {
  up();
  const std::string l4 = "--gres=gpu:l4:1 -t 10";
  const auto first = submit(l4, kUntilFinished);
  wait_for_state(first, "RUNNING");
  const auto node = job_field(first, "NodeList");
  sh("scontrol update state=drain reason=admin node=" + node);
  attempt("scapacity why 999");  // For a job that it does not know, it waits for its next reading.
  sandbox("broker kill");
  sh("scontrol update state=resume node=" + node);
  const auto second = submit(l4 + " -p l4-excl -w " + node);
  finish(first);
  wait_for_state(first, "COMPLETED");
  // It gets the name only after that has powered down, and so has to wait for a machine.
  wait_for_output("sinfo -h -o %T -n " + node, "#");
  EXPECT_EQ(job_field(second, "State"), "CONFIGURING");

  sandbox("broker start");
  wait_for_state(second, "COMPLETED");
  EXPECT_EQ(machines_booted(), 2);
  wait_until_nothing_left();
}

TEST_F(Outage, AReconfigureLooksUpNoWaitingNodeAndAFailingCloudStillDelivers) {
  up();
  sandbox("stock l4-flex 0");
  sandbox("control fail-one-in 5");
  std::vector<std::string> jobs(8);
  for (auto& job : jobs) job = submit(kOneL4);
  for (const auto& job : jobs) wait_until_queued(job);
  sh("scontrol reconfigure");
  sandbox("stock l4-flex 8");
  for (const auto& job : jobs) wait_for_state(job, "COMPLETED");
  EXPECT_EQ(attempt("grep -m 1 'Unable to resolve' " + dir() + "/log/slurmctld.log").output, "");
  wait_until_nothing_left();
}

TEST_F(Outage, TheSitesOwnJobsRunWithTheBrokerDown) {
  up();
  sandbox("broker kill");
  expect_site_jobs_to_run();
  sandbox("slurmctld stop");
  sandbox("slurmctld start");
  expect_site_jobs_to_run();
}

TEST_F(Outage, ABrokenConfigOpensNoGateAndLeavesAnAdminInControl) {
  up();
  const auto warm = submit("--gres=gpu:a100:1 -t 10", kUntilFinished);
  wait_for_state(warm, "RUNNING");
  const auto enlarged = submit("--hold --gres=gpu:a100:1 -t 10");
  sh("scontrol update gres=gpu:a100:3 job=" + enlarged);
  sh("printf '[pool.new\\n' >>$CAPACITY_CONF");
  wait_for_output("scapacity status", "the running config is kept");
  sh("scontrol release " + enlarged);
  wait_for_output("scapacity why " + enlarged, "more than it was quoted for");
  wait_for_state(enlarged, "PENDING");
  EXPECT_THAT(sh("scapacity pause"), HasSubstr("Paused every pool"));
}

TEST_F(Outage, TheSitesOwnJobsRunWithABrokenConfig) {
  up();
  sh("cp $CAPACITY_CONF good.toml && echo '[pool' >>$CAPACITY_CONF");
  sandbox("broker reload");
  wait_for_output("scapacity status 2>&1", "capacity.toml");
  expect_site_jobs_to_run();

  sandbox("slurmctld stop");
  sandbox("slurmctld start");
  expect_site_jobs_to_run();
  const auto refused = attempt(fmt::format("sbatch {} --wrap true", kOneL4));
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.errors, HasSubstr("capacity.toml"));

  sh("cat good.toml >$CAPACITY_CONF");
  wait_for_output(fmt::format("sbatch --test-only {} --wrap true 2>&1", kOneL4), "at most");
  wait_for_state(submit(kOneL4), "COMPLETED");
}

}  // namespace
}  // namespace capacity::e2e
