#include <gmock/gmock.h>

#include "node/gpu_order.h"
#include "node/hosts_file.h"
#include "node/slurmd_log.h"

namespace capacity::node {
namespace {

TEST(HostsFile, OurLinesComeFirstAndAllElseStaysToTheByte) {
  const std::string theirs =
      "127.0.0.1 localhost\r\n\n# slurm-capacity is installed here\n10.9.9.9 n1";
  const auto two = with_hosts(theirs, {{"n1", "10.0.0.1"}, {"n2", "10.0.0.2"}}, {"n2", "ip-2"});
  EXPECT_EQ(two, "10.0.0.1 n1 # slurm-capacity\n10.0.0.2 n2 ip-2 # slurm-capacity\n" + theirs);
  EXPECT_EQ(with_hosts(two, {{"n3", "fd00::3"}}), "fd00::3 n3 # slurm-capacity\n" + theirs);
  EXPECT_EQ(with_hosts(two, {}), theirs);
  EXPECT_EQ(with_hosts("", {{"n1", "10.0.0.1 localhost\n"}, {"", "10.0.0.2"}}), "");
}

TEST(HostsFile, TheHostsOwnNameLeavesLoopbackWhileItServes) {
  const std::string theirs = "127.0.0.1 localhost ip-1\n127.0.1.1\tip-1.internal ip-1\n";
  const auto serving = with_hosts(theirs, {{"n1", "10.0.0.1"}}, {"n1", "ip-1"});
  EXPECT_THAT(
      serving,
      testing::EndsWith(
          "\n127.0.0.1 localhost ip-1\n# slurm-capacity hides: 127.0.1.1\tip-1.internal ip-1\n"));
  EXPECT_EQ(with_hosts(serving, {{"n1", "10.0.0.1"}}, {"n1", "ip-1"}), serving);
  EXPECT_EQ(with_hosts(serving, {}, {"", "ip-1"}), theirs);
}

TEST(GpuOrder, FollowsSlurmsOwnNumbering) {
  const struct {
    const char* why;
    const char* gres_conf;
    std::vector<int> order;
  } cases[] = {
      {"device files", "NodeName=n[1-2] Name=gpu File=/dev/nvidia[0-3]", {2, 3, 0, 1}},
      {"no file yet", "", {2, 3, 0, 1}},
      {"Slurm sorts the files",
       "name=GPU file=/dev/nvidia3,/dev/nvidia[0-2] # all\r\n",
       {2, 3, 0, 1}},
      {"some of the devices", "Name=gpu File=/dev/nvidia1\nName=gpu File=/dev/nvidia2", {3, 0}},
      {"one that NVML has lost", "Name=gpu File=/dev/nvidia[2,3,4]", {0, 1, -1}},
      {"AutoDetect sorts as NVML does",
       "AutoDetect=nvml\nName=gpu File=/dev/nvidia[0-3]",
       {0, 1, 2, 3}},
      {"but not where it is off",
       "NodeName=n1 AutoDetect=off Name=gpu File=/dev/nvidia[0-3]\nAutoDetect=nvml",
       {2, 3, 0, 1}},
      {"or is another node's", "NodeName=n9 AutoDetect=nvml", {2, 3, 0, 1}},
  };
  for (const auto& c : cases)
    EXPECT_EQ(slurm_gpu_order(c.gres_conf, "n1", {2, 3, 0, 1}), c.order) << c.why;
  EXPECT_EQ(slurm_gpu_order("", "n1", {1, std::nullopt}), (std::vector{0, 1}));
}

TEST(SlurmdErrors, KeepsTheLastThreeOnceEachAndSpotsAFailedProlog) {
  SlurmdErrors errors;
  errors.take("slurmd: error: MPI: no pmix\nslurmd: slurmd started on Wed, 30 Dec 2026\n");
  errors.take("slurmd: error: one\nslurmd: slurmd version 22.05.8 started\nslurmd: error: two\n");
  errors.take("[2026-12-30T01:00:00.000] error: two\n");
  EXPECT_EQ(errors.text(), "one; two");
  EXPECT_EQ(errors.failed_job(), JobId{});
  errors.take("slurmd-n1: error: [job 42] prolog failed status=1:0\nslurmd: fatal: \x1b[2Jthree\n");
  EXPECT_EQ(errors.text(), "two; [job 42] prolog failed status=1:0;  [2Jthree");
  EXPECT_EQ(errors.failed_job(), JobId{42});
}

}  // namespace
}  // namespace capacity::node
