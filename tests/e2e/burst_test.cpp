#include <set>

#include "tests/e2e/harness/two_pools.h"

namespace capacity::e2e {
namespace {

using ::testing::HasSubstr;

class Bursting : public TwoPoolsTest {
 protected:
  // Returns a job that holds one of the site's two GPUs, after another that holds the other.
  std::string fill_site(const std::string& more_config = "") {
    up({.config = kUnlikePools + more_config});
    const std::string options = "-p site --gres=gpu:1 --mem=1G -t 10 --burst-after=never";
    wait_for_state(submit(options, "sleep 600"), "RUNNING");
    auto job = submit(options, kUntilFinished);
    wait_for_state(job, "RUNNING");
    return job;
  }

  // Returns once the job has been to a pool that has nothing, and is back with its order kept.
  std::string burst_in_vain(const std::string& options) {
    sandbox("stock a-flex 0");
    auto job =
        submit("-p site --gres=gpu:1 --mem=1G -t 10 --burst-after=2s " + options, kCountsRuns);
    follow(job, "it is back", [&] {
      return sh("squeue -h -j " + job + " -O State,Partition,RestartCnt | xargs") ==
             "PENDING site 1";
    });
    wait_for_output("scapacity why " + job, "In pool a100");
    return job;
  }
};

TEST_P(Bursting, AJobThatTheSiteDoesNotStartRunsInTheCloudAndPaysForOneGpu) {
  fill_site();
  const auto job = submit("-p site --gres=gpu:1 -t 10 --burst-after=3s", kCountsRuns);
  follow_to_state(job, "RUNNING");
  EXPECT_THAT(job_field(job, "tres-alloc:200"), HasSubstr("gres/gpu=1,"));
  EXPECT_EQ(finish_and_list_runs(job), "a100-semi");
  EXPECT_EQ(machines_booted(), 1);
  EXPECT_DOUBLE_EQ(rate_paid(job), 1);
}

// It has been in a partition of whole machines, and must still share the site's node.
TEST_P(Bursting, AJobGoesBackIfTheCloudDoesNotDeliverAndRunsOnTheNodeThatComesFree) {
  const auto blocker = fill_site();
  const auto job = burst_in_vain("--capacity-mode=exclusive --capacity=a-flex");
  finish(blocker);
  follow_to_state(job, "RUNNING");
  EXPECT_THAT(job_field(job, "tres-alloc:200"), HasSubstr("gres/gpu=1"));
  EXPECT_EQ(finish_and_list_runs(job), "site");
  EXPECT_EQ(machines_booted(), 0);
  EXPECT_EQ(billed(job, "cost"), "0.00");
}

TEST_P(Bursting, AJobThatHasGoneBackKeepsItsPlaceInTheCloudsQueue) {
  fill_site();
  const auto job = burst_in_vain("");
  sandbox("stock a-flex 1");
  follow_to_state(job, "RUNNING");
  EXPECT_EQ(finish_and_list_runs(job), "a100-semi");
  // A broker that is killed may repeat a call, for the same order.
  std::set<std::string> orders;
  for (const auto& call : calls("resizeRequests.insert")) orders.insert(call.target);
  EXPECT_EQ(orders.size(), 1U);
}

INSTANTIATE_TEST_SUITE_P(Broker, Bursting, ::testing::Bool(), name_of_run);

using BurstRules = Bursting;

TEST_F(BurstRules, OnlyJobsThatSomeoneChoseBurstAndOnlyWhileTheyAreEligible) {
  const auto blocker = fill_site(
      "[burst.site]\nafter = '4s'\npools = ['a100']\naccounts = ['vision', 'poor']\n"
      "[budget.account.poor]\nmonthly = 1\n");
  const std::string options = "-p site --gres=gpu:1 --mem=1G -t 10 ";
  const std::vector<std::pair<std::string, std::string>> staying{
      {submit(options + "-A vision -H"), "Only the time for which it waits for nodes counts"},
      {submit(options + "-A vision -d afterany:" + blocker), "Only the time for which it waits"},
      {submit(options + "-A vision --burst-after=never"), "It has not asked for cloud machines"},
      {submit(options + "-A vision --max-cost=1"), "It has not asked for cloud machines"},
      {submit(options + "-A speech"), "It has not asked for cloud machines"},
      {submit(options), "jobs of its account burst only if they ask"},
      {submit(options + "-A poor"), "the monthly budget of its account has too little left"}};
  const auto chosen = submit(options + "-A vision", kCountsRuns);
  wait_for_state(chosen, "RUNNING");
  for (const auto& [job, reason] : staying) {
    EXPECT_EQ(sh("squeue -h -j " + job + " -O State,Partition | xargs"), "PENDING site");
    EXPECT_THAT(why(job), HasSubstr(reason));
  }
  const auto held = staying.front().first;
  const auto released = std::stoll(sh("date +%s; scontrol release " + held));
  wait_for_state(held, "COMPLETED");
  EXPECT_GE(std::stoll(sh("SLURM_TIME_FORMAT=%s squeue -h -t all -o %S -j " + held)), released + 4);
  EXPECT_EQ(job_field(held, "Partition"), "a100-semi");
  EXPECT_EQ(finish_and_list_runs(chosen), "a100-semi");
}

TEST_F(BurstRules, AJobWithNoTimeLimitKeepsTheSitesUntilItBurstsAndAChangedJobIsQuotedAgain) {
  up({.config = kUnlikePools, .slurm_lines = "PartitionName=long Nodes=own-1 MaxTime=2-0\n"});
  const std::string options = "-p long --gres=gpu:1 --mem=1G --burst-after=";
  const auto at_site = submit("-p long --gres=gpu:2 --mem=1G --burst-after=1h", "sleep 600");
  wait_for_state(at_site, "RUNNING");
  EXPECT_EQ(job_field(at_site, "TimeLimit"), "2-00:00:00");
  const auto burst = submit(options + "1s");
  wait_for_state(burst, "COMPLETED");
  EXPECT_EQ(accounted(burst, "Partition,Timelimit"), "a100-semi|01:00:00");

  const auto changed = submit(options + "1h -t 1");
  sh("scontrol update job=" + changed + " TimeLimit=2");
  wait_for_output("scapacity why " + changed,
                  "With the time limit that it now has, that is $120.00.");
  sh("scontrol update job=" + changed + " gres=gpu:2");
  EXPECT_THAT(sh("scapacity update " + changed + " --burst-after=0"),
              HasSubstr("(2 GPUs), semi-static, via a-flex; at most $240.00"));
  wait_for_state(changed, "COMPLETED");
}

TEST_F(BurstRules, AutoDoesNotWaitForAStartThatIsFarOffAndAnSrunBurstsToo) {
  up({.config = kUnlikePools});
  wait_for_state(submit("-p own --gres=gpu:2 -t 20:00:00", "sleep 600"), "RUNNING");
  const auto job = submit("-p own --gres=gpu:1 -t 4:00:00 --burst-after=auto", kCountsRuns);
  wait_for_state(job, "RUNNING");
  EXPECT_EQ(sh("srun -p own --gres=gpu:1 -t 5 --burst-after=1s printenv SLURMD_NODENAME"),
            "a100-semi-1");
  EXPECT_EQ(finish_and_list_runs(job), "a100-semi");
}

}  // namespace
}  // namespace capacity::e2e
