#include "tests/e2e/harness/sandbox.h"

namespace capacity::e2e {
namespace {

using ::testing::HasSubstr;

using Simulate = SandboxTest;

TEST_F(Simulate, WhatSacctPrintsIsReplayedAndABadOptionIsNamed) {
  up();
  const auto cloud = submit("--gres=gpu:l4:1 -t 10", "sleep 2");
  billed(cloud);
  const auto seconds = std::stoi(accounted(cloud, "ElapsedRaw"));
  sh("sacct -a -X -D -P -S now-1hour "
     "-o JobID,User,Account,State,Submit,Start,End,Timelimit,AllocTRES,ReqTRES >history.txt");

  const std::string simulate = "scapacity simulate --input history.txt ";
  EXPECT_EQ(sh(simulate + "--json | jq -c '[.jobs.run, .used_gpu_seconds]'"),
            fmt::format("[1,{}]", seconds));
  EXPECT_EQ(sh(simulate + "--boot 7m --json | jq '.wasted_on.booting / 60 | floor'"), "7");
  EXPECT_THAT(sh(simulate + "--compare"), HasSubstr("machine per job"));
  const auto refused = attempt(simulate + "--queue-delay nowhere=1h");
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.errors, HasSubstr("the config has no source 'nowhere'"));
}

TEST_F(Simulate, ItAsksSacctAndCountsAWaitFromWhenTheJobWasEligible) {
  up();
  const auto job = submit("--gres=gpu:l4:1 -t 10 --begin=now+5", "sleep 2");
  billed(job);
  const auto times =
      lines_of(sh("SLURM_TIME_FORMAT=%s sacct -X -n -P -o Submit,Eligible,Start -j " + job +
                  " | tr '|' '\\n'"));
  ASSERT_GT(std::stol(times.at(1)), std::stol(times.at(0)));

  const std::string simulate = "scapacity simulate --from $(date -d yesterday +%F) ";
  EXPECT_EQ(sh(simulate + "--site-nodes 1x1,gpu=l4 --html page.html --json | jq -c "
                          "'[.real_waits.longest_wait, .site.jobs, .cost]'"),
            fmt::format("[{},1,0]", std::stol(times.at(2)) - std::stol(times.at(1))));
  EXPECT_THAT(contents("page.html"), HasSubstr("real wait, "));
  EXPECT_EQ(sh(simulate + "--gpu-map l4=h100 --json | jq -c '.sources | keys'"), R"(["team"])");
  EXPECT_THAT(
      attempt("scapacity simulate --month 2020-01").errors,
      HasSubstr("sacct shows no job that ran with a GPU from 2020-01-01 00:00 to 2020-02-01"));
  sandbox("slurmdbd stop");
  EXPECT_THAT(attempt("scapacity simulate").errors, HasSubstr("check that slurmdbd is up"));
}

TEST_F(Simulate, ThePageKeepsTheHistorysWordsAsTextAndNeedsNothingElse) {
  up();
  put("trace.csv",
      "job_id,user,submit_s,duration_s,gpus,cpus,nodes,state\n"
      "1,u,0,9000,8,0,1,Pass\n2,u,5,60,1,0,1,Pass\n<img src=x>,u,9,60,9999,0,1,Pass\n");
  EXPECT_THAT(sh("scapacity simulate --input trace.csv --site-nodes 1x8 --html page.html"),
              HasSubstr("with 1 of 2 jobs in the cloud"));
  EXPECT_THAT(contents("page.html"), HasSubstr("&#60;img src=x&#62;"));
  EXPECT_EQ(sh("grep -c -E '<img|<script|href=|https?:' page.html || true"), "0");
  EXPECT_EQ(sh("grep -o '<circle' page.html | wc -l"), "7");
}

}  // namespace
}  // namespace capacity::e2e
