#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Le;
using ::testing::Not;
using ::testing::SizeIs;
using ::testing::StartsWith;

class Dws : public SandboxTest {
 protected:
  std::string in_body(const CloudCall& call, const std::string& filter) const {
    return sh(fmt::format("jq -r {} <<< {}", filter, shell_quoted(call.body)));
  }
  Seconds lease_of(const CloudCall& call) const {
    return Seconds(std::stoi(in_body(call, ".requestedRunDuration.seconds")));
  }
  // Slurm counts the wait for machines as time used.
  void wait_until_it_has_waited(const std::string& job, Seconds time) const {
    wait_until("the job has waited long enough",
               [&] { return parse_duration(job_field(job, "TimeUsed")).value() >= time; });
  }
  void wait_until_nodes_are_free(const std::string& nodes) const {
    wait_until(nodes + " are free",
               [&] { return sh("sinfo -h -N -o %T -n " + nodes + " | sort -u") == "idle~"; });
  }
};

TEST_F(Dws, ATwoNodeJobMakesOneRequestRunsOnBothAndLeavesNothing) {
  up();
  const auto job = submit("--dws -N2 --gres=gpu:a100:8 -t 90 -A vision",
                          "srun printenv SLURMD_NODENAME | sort; sleep 2");
  wait_for_state(job, "COMPLETED");
  wait_until_nothing_billable(10s);

  EXPECT_EQ(output_of(job), "a100-excl-1\na100-excl-2\n");
  const auto requests = calls("resizeRequests.insert");
  ASSERT_THAT(requests, SizeIs(1));
  EXPECT_EQ(in_body(requests[0], ".resizeBy"), "2");
  EXPECT_THAT(lease_of(requests[0]), AllOf(Ge(90min + 10min), Le(135min)));

  EXPECT_EQ(accounted(job, "Account"), "vision");
  EXPECT_THAT(accounted(job, "AdminComment"), HasSubstr("pool=a100 mode=exclusive sources=flex"));
  EXPECT_THAT(std::stoi(billed(job)),
              AllOf(Ge(16 * 2), Le(16 * std::stoi(accounted(job, "ElapsedRaw")))));
  wait_until_nothing_left();
  wait_until_nodes_are_free("a100-excl-[1-2]");
}

TEST_F(Dws, AJobKeepsItsPlacePastThreeResumeTimeoutsAndTheWaitIsNotBilled) {
  up({.config = default_config() + "[slurm]\nresume_timeout = \"20s\"\n"});
  sandbox("stock l4-flex 0");
  sandbox("control estimate 2h");
  const auto job = submit(kOneL4, "sleep 2");
  wait_for_output("scapacity why " + job, "does not have enough resources");
  EXPECT_THAT(why(job), AllOf(HasSubstr("Google's queue"), HasSubstr("expected")));
  wait_for_output("squeue -h -O admin_comment:1000", "out of stock");
  EXPECT_THAT(lines_of(billable()), ElementsAre(StartsWith("l4-flex ")));

  wait_until_it_has_waited(job, 3 * 20s + 2s);
  EXPECT_EQ(job_field(job, "State"), "CONFIGURING");
  const auto stocked = std::chrono::steady_clock::now();
  sandbox("stock l4-flex 1");
  wait_for_state(job, "COMPLETED");
  const auto since_stock = std::chrono::ceil<Seconds>(std::chrono::steady_clock::now() - stocked);

  EXPECT_EQ(job_field(job, "RestartCnt"), "0");
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(1));
  EXPECT_THAT(std::stoi(billed(job)), AllOf(Ge(2), Le(since_stock.count())));
  wait_until_nothing_left();
}

TEST_F(Dws, CancellingAWaitingJobCancelsItsRequestAloneAndBillsNothing) {
  up();
  sandbox("stock l4-flex 0");
  const auto cancelled = submit(kOneL4);
  wait_until_queued(cancelled);
  const auto its_request = billable();
  const auto other = submit(kOneL4);
  wait_until_queued(other);
  const auto node = job_field(cancelled, "NodeList");
  wait_until_it_has_waited(cancelled, 2s);

  sh("scancel " + cancelled);
  wait_until("one request is left", [&] { return lines_of(billable()).size() == 1; });
  EXPECT_NE(billable(), its_request);
  wait_until_nodes_are_free(node);
  EXPECT_NE(accounted(cancelled, "ElapsedRaw"), "0");
  EXPECT_EQ(billed(cancelled), "0");

  sandbox("stock l4-flex 2");
  wait_for_state(other, "COMPLETED");
  wait_until_nothing_left();
  EXPECT_THAT(calls("resizeRequests.insert"), SizeIs(2));
  EXPECT_THAT(calls("resizeRequests.cancel"), SizeIs(1));
  EXPECT_EQ(machines_booted(), 1);
}

TEST_F(Dws, MaxWaitEndsTheJobUnbilledAndSaysWhy) {
  up();
  sandbox("stock flex 0");
  const auto job = submit("--dws -N2 --gres=gpu:a100:8 -t 90 --max-wait=8s");
  wait_for_state(job, "CANCELLED");
  EXPECT_THAT(why(job), HasSubstr("--max-wait"));
  EXPECT_THAT(accounted(job, "AdminComment"), HasSubstr("--max-wait"));
  EXPECT_GE(std::stoi(accounted(job, "ElapsedRaw")), 8);
  EXPECT_EQ(billed(job), "0");
  wait_until_nothing_left();
  wait_until_nodes_are_free("a100-excl-[1-2]");
}

TEST_F(Dws, ACancelThatLosesToTheGrantLeaksNothing) {
  up();
  sandbox("stock l4-flex 0");
  const auto job = submit(kOneL4);
  wait_until_queued(job);
  sandbox("control lose-cancel");
  sh("scancel " + job);
  wait_until_nothing_left();
  EXPECT_THAT(calls("resizeRequests.cancel").at(0).status, Ge(200));
  EXPECT_EQ(billed(job), "0");
}

TEST_F(Dws, ASecondJobNeverStartsOnAMachineWhoseLeaseIsTooShort) {
  // With one node name, Slurm has nowhere else to put the second job.
  for (const auto* machines : {"max_machines = 1", "max_machines = 2"}) {
    SCOPED_TRACE(machines);
    up({.config = replaced(default_config(), "max_machines = 8", machines)});
    sandbox("stock l4-flex 1");
    const auto first = submit(kOneL4, kUntilFinished);
    wait_for_state(first, "RUNNING");
    const auto first_machine = address_of(job_field(first, "NodeList"));
    const auto second = submit("--dws --gres=gpu:l4:1 -t 600", kUntilFinished);
    finish(first);

    wait_for_state(second, "RUNNING");
    EXPECT_NE(address_of(job_field(second, "NodeList")), first_machine);
    EXPECT_GE(lease_of(calls("resizeRequests.insert").back()), 600min);
    finish(second);
    wait_until_nothing_left();
    sandbox("down");
    sh("rm finish-*");
  }
}

TEST_F(Dws, JobsThatCannotStartYetOrderNothing) {
  up();
  EXPECT_THAT(sh(fmt::format("sbatch --test-only {} --wrap true 2>&1", kOneL4)),
              HasSubstr("at most"));
  const auto held = submit(fmt::format("{} --hold", kOneL4));
  const auto dependent = submit(fmt::format("{} --dependency=afterok:{}", kOneL4, held));
  // By the time that a later job has run, the broker has seen these many times.
  wait_for_state(submit("--capacity=gce-on-demand --gres=gpu:a100:8 -t 90"), "COMPLETED");
  EXPECT_THAT(calls("instanceTemplates.insert"), IsEmpty());
  EXPECT_THAT(calls("resizeRequests.insert"), IsEmpty());
  EXPECT_THAT(why(held), HasSubstr("held"));

  sh("scontrol release " + held);
  wait_for_state(dependent, "COMPLETED");
  wait_until_nothing_left();
}

TEST_F(Dws, AnArrayAndAHeterogeneousJobRun) {
  up();
  submit(fmt::format("{} --array=1-3", kOneL4), "touch task-$SLURM_ARRAY_TASK_ID");
  put("both.sh",
      "#!/bin/sh\n#SBATCH --dws --gres=gpu:a100:8 -t 90\n#SBATCH hetjob\n"
      "#SBATCH --gres=gpu:l4:1 -t 90\n"
      "srun --het-group=0,1 printenv SLURMD_NODENAME | cut -d- -f1 | sort\n");
  const auto both = sh("sbatch --parsable both.sh");
  wait_until("every job has ended", [&] { return sh("squeue -h").empty(); });
  EXPECT_EQ(sh("echo task-*"), "task-1 task-2 task-3");
  EXPECT_EQ(output_of(both), "a100\nl4\n");
  wait_until_nothing_left();
}

TEST_F(Dws, SrunAndSallocAreToldWhyTheyWaitAndThenRun) {
  up();
  sandbox("stock flex 0");
  const auto* request = "--dws -N2 --gres=gpu:a100:8 -t 90";
  start("srun", fmt::format("srun {} sh -c 'echo on $SLURMD_NODENAME'", request));
  start("salloc", fmt::format("salloc {} srun sh -c 'echo on $SLURMD_NODENAME'", request));
  wait_for_output("cat srun.out", "Google's queue");
  wait_for_output("cat salloc.out", "Google's queue");

  sandbox("stock flex 4");
  for (const std::string name : {"srun", "salloc"}) {
    EXPECT_EQ(wait_for_status(name), 0);
    EXPECT_EQ(sh("grep '^on a100-excl' " + name + ".out | sort -u | wc -l"), "2");
    EXPECT_THAT(contents(name + ".out"), AllOf(HasSubstr("at most"), Not(HasSubstr("error"))));
  }
  wait_until_nothing_left();
}

TEST_F(Dws, InterruptingAWaitingSrunCancelsItsRequest) {
  up();
  sandbox("stock l4-flex 0");
  start("srun", fmt::format("srun {} true & echo $! >srun.pid; wait $!", kOneL4));
  wait_for_output("cat srun.out", "Google's queue");
  sh("kill $(cat srun.pid)");
  EXPECT_NE(wait_for_status("srun"), 0);
  wait_until_nothing_left();
  EXPECT_EQ(machines_booted(), 0);
}

}  // namespace
}  // namespace capacity::e2e
