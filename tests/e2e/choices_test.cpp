#include "tests/e2e/harness/two_pools.h"

namespace capacity::e2e {
namespace {

using ::testing::AnyOf;
using ::testing::HasSubstr;

class AnyPool : public TwoPoolsTest {
 protected:
  // Returns once the job has a place in both pools' queues.
  std::string queue_in_both(const std::string& options) {
    up({.config = kUnlikePools});
    sandbox("stock a-flex 0");
    sandbox("stock h-flex 0");
    auto job = submit(options + " -t 10", kCountsRuns);
    follow_to_orders(job, "a-flex h-flex");
    return job;
  }

  std::string lost_races() const {
    return sh("sbill --paid --format csv | grep -c 'lost.race' || true");
  }
};

TEST_P(AnyPool, WithNoA100sTheJobRunsOnH100s) {
  const auto job = queue_in_both("-p a100-excl,h100-excl --gpus=8");
  wait_for_output("scapacity why " + job,
                  "In pool h100, at most $9600.00, it waits in Google's queue");
  EXPECT_EQ(job_field(job, "Partition"), "a100-excl");
  EXPECT_EQ(job_field(job, "RestartCnt"), "0");
  sandbox("stock h-flex 2");
  follow_to_state(job, "RUNNING");
  EXPECT_EQ(job_field(job, "NumNodes"), "2");
  follow_to_orders(job, "h-flex");
  EXPECT_EQ(finish_and_list_runs(job), "h100-excl");
  EXPECT_EQ(machines_booted(), 2);
  EXPECT_DOUBLE_EQ(rate_paid(job), 2);
  EXPECT_EQ(kills > 3, GetParam());
}

TEST_P(AnyPool, IfTheA100sComeFirstItRunsThere) {
  const auto job = queue_in_both("-C 'a100|h100' --gres=gpu:1");
  sandbox("stock a-flex 1");
  follow_to_state(job, "RUNNING");
  EXPECT_EQ(job_field(job, "RestartCnt"), "0");
  follow_to_orders(job, "a-flex");
  EXPECT_EQ(finish_and_list_runs(job), "a100-semi");
  EXPECT_EQ(machines_booted(), 1);
  EXPECT_DOUBLE_EQ(rate_paid(job), 1);
}

TEST_P(AnyPool, IfBothDeliverAtOnceOneRunsItAndTheOtherIsALostRace) {
  const auto job = queue_in_both("--capacity=a-flex,h-flex --capacity-mode=exclusive --gres=gpu:4");
  wait_for_output("scapacity why " + job, "it waits in Google's queue");
  sandbox("broker kill");
  sandbox("stock a-flex 1");
  sandbox("stock h-flex 1");
  // The bill has whole seconds.
  wait_until("both have booted", [&] { return machines_booted() == 2; });
  sh("sleep 2");
  sandbox("broker start");
  follow_to_state(job, "RUNNING");
  follow(job, "the loser is released", [&] { return lines_of(sandbox("machines")).size() == 1; });
  EXPECT_THAT(finish_and_list_runs(job), AnyOf("a100-excl", "h100-excl"));
  EXPECT_EQ(machines_booted(), 2);
  EXPECT_EQ(lost_races(), "1");
}

INSTANTIATE_TEST_SUITE_P(Broker, AnyPool, ::testing::Bool(), name_of_run);

class PoolChange : public SandboxTest {
 protected:
  std::string allocation_of(const std::string& job) const {
    return sh("squeue -h -j " + job +
              " -O Partition,tres-alloc:200 | sed 's/billing=[0-9]*,//' | xargs");
  }

  // Each job is given to the second pool alone, and to both while the first has nothing.
  void compare(const std::string& first, const std::string& second,
               const std::vector<std::string>& requests) {
    up({.config = kUnlikePools});
    sandbox("stock " + first.substr(0, 1) + "-flex 0");
    std::vector<std::pair<std::string, std::string>> jobs;
    jobs.reserve(requests.size());
    for (const auto& request : requests) {
      jobs.emplace_back(submit(fmt::format("-t 10 -p {} {}", second, request), "sleep 600"), "");
      wait_for_output("squeue -h -t CF,R -o %i -j " + jobs.back().first, jobs.back().first);
      jobs.back().second = allocation_of(jobs.back().first);
      sh("scancel " + jobs.back().first);
      jobs.back().first =
          submit(fmt::format("-t 10 -p {},{} {}", first, second, request), kUntilFinished);
    }
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      wait_for_state(jobs[i].first, "RUNNING");
      EXPECT_EQ(allocation_of(jobs[i].first), jobs[i].second) << requests[i];
      finish(jobs[i].first);
    }
    wait_until_nothing_left();
  }
};

const std::vector<std::string> kRequestsThatMove{"--gres=gpu:1",
                                                 "--gres=gpu:4",
                                                 "--gpus=2 --mem-per-gpu=20G",
                                                 "-n2 --gpus-per-task=1",
                                                 "--gpus=8",
                                                 "-n4 -c4 --gres=gpu:2 --mem-per-cpu=2G",
                                                 "--gres=gpu:2 --cpus-per-gpu=8",
                                                 "-n8 --gpus-per-task=1 --mem=100G"};

TEST_F(PoolChange, GivesWhatTheSmallerPoolWouldHaveGiven) {
  compare("a100", "h100", kRequestsThatMove);
}

TEST_F(PoolChange, GivesWhatTheLargerPoolWouldHaveGiven) {
  compare("h100", "a100", kRequestsThatMove);
}

TEST_F(PoolChange, TakesAPendingArrayOutOfAFullPool) {
  up({.config = replaced(replaced(kUnlikePools, "max_machines = 12", "max_machines = 1"),
                         "max_machines = 8", "max_machines = 1")});
  const auto first = submit("-p a100-excl --gres=gpu:8 -t 10", kUntilFinished);
  wait_for_state(first, "RUNNING");
  const auto array = submit("-p a100-excl,h100-excl --gres=gpu:4 -t 10 -a 1-3",
                            "echo $SLURM_JOB_PARTITION >> tasks");
  wait_until("its tasks have ended", [&] { return sh("squeue -h -j " + array).empty(); });
  EXPECT_EQ(sh("xargs < tasks"), "h100-excl h100-excl h100-excl");
  const auto told = attempt("srun -p a100-excl,h100-excl --gres=gpu:4 -t 10 --test-only true");
  EXPECT_THAT(told.errors, HasSubstr("drops h100-excl: Slurm cannot requeue an srun or salloc"));
  finish(first);
  wait_until_nothing_left();
}

}  // namespace
}  // namespace capacity::e2e
