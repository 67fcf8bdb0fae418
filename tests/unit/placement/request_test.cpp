#include "capacity/placement.h"
#include "tests/unit/placement/site.h"

namespace capacity::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Gpus, AreReadInEverySpellingThatSlurmHasUsed) {
  const struct {
    const char* why;
    const char* tres;
    int count;
    const char* type;
  } cases[] = {
      {"22.05", "gres:gpu:4", 4, ""},
      {"23.11, with a type", "gres/gpu:h100:8", 8, "h100"},
      {"24.05's per-task form", "cpu=2,gres/gpu:l4=2", 2, "l4"},
      {"no prefix, from a REST client", "gpu:2", 2, ""},
      {"no count", "gres:gpu", 1, ""},
      {"a digit in the type", "gres/gpu:a100", 1, "a100"},
      {"a type that starts with digits", "gres:gpu:2080ti", 1, "2080ti"},
      {"a type that is all digits", "gres:gpu:4090:2", 2, "4090"},
      {"a suffix", "gres:gpu:1k", 1024, ""},
      {"among other resources", "gres:scratch:100G,gres:gpu:3", 3, ""},
      {"a longer name is another resource", "gres/gpumem:16", 0, ""},
      {"none of a type", "gres:gpu:a100:0", 0, ""},
      {"--gres=none", "none", 0, ""},
      {"a count past 64 bits", "gres:gpu:99999999999999999999999", 1'000'000'000, ""},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    EXPECT_EQ(read_gpus(c.tres).count, c.count);
    EXPECT_EQ(read_gpus(c.tres).type, c.type);
  }
  EXPECT_TRUE(read_gpus("gres:gpu:a100:1,gres:gpu:l4:1").mixed_types);
}

TEST(ArrayTasks, CountRangesAndStepsButNotTheThrottle) {
  EXPECT_EQ(count_array_tasks(""), 1);
  EXPECT_EQ(count_array_tasks("7"), 1);
  EXPECT_EQ(count_array_tasks("1-16%2"), 16);
  EXPECT_EQ(count_array_tasks("0-15:2,20"), 9);
  EXPECT_EQ(count_array_tasks("[1-3,5]"), 4);
  EXPECT_EQ(count_array_tasks("1-9:0"), 1);
}

TEST(JobOptions, MeanTheSameInACommentAsOnTheCommandLine) {
  const auto typed = read_job_options(
      "", {"_SLURM_SPANK_OPTION_capacity_dws=(null)", "_SLURM_SPANK_OPTION_capacity_max_cost=500",
           "_SLURM_SPANK_OPTION_capacity_capacity=Flex,spot", "_SLURM_SPANK_OPTION_other_dws=1",
           "_SLURM_SPANK_OPTION_capacity_capacity_mode=semi-static",
           "_SLURM_SPANK_OPTION_capacity_max_wait=90", "_SLURM_SPANK_OPTION_capacity_keep=15m"});
  ASSERT_TRUE(typed) << typed.error();
  EXPECT_EQ(*typed, (JobOptions{.dws = true,
                                .capacity = {"flex", "spot"},
                                .mode = Mode::kSemiStatic,
                                .max_wait = 90min,
                                .max_cost = Money{500'000'000},
                                .keep = 15min}));
  const auto* comment =
      "weekly; Capacity:--dws  --max-cost 500 --capacity=flex,spot\t--capacity-mode=semi_static "
      "--max-wait=1h30m --keep=15:00; see the wiki";
  EXPECT_EQ(read_job_options(comment, {}).value(), *typed);
}

TEST(JobOptions, TheCommandLineWinsOverAComment) {
  EXPECT_THAT(
      read_job_options("capacity: --capacity=a", {"_SLURM_SPANK_OPTION_capacity_capacity=b"})
          .value()
          .capacity,
      ElementsAre("b"));
}

TEST(JobOptions, AnOrdinaryCommentHasNone) {
  for (const auto* comment : {"capacity: planning study", "overcapacity: --dws", "try --dws",
                              "capacity:v1 pool=a100", "capacity:"}) {
    EXPECT_EQ(read_job_options(comment, {}).value(), JobOptions{}) << comment;
  }
}

TEST(JobOptions, AMistakeIsNeverIgnored) {
  const std::pair<const char*, const char*> cases[] = {
      {"--max-costs=5", "'--max-costs=5' in --comment is not one of --dws"},
      {"--dws max-cost=5", "'max-cost=5' in --comment"},
      {"--dws=no", "--dws takes no value"},
      {"--max-cost --dws", "--max-cost: it needs a value"},
      {"--max-cost=1,000", "--max-cost: '1,000' is not an amount"},
      {"--max-wait=soon", "--max-wait: 'soon' is not a duration"},
      {"--max-wait=0", "leave it out"},
      {"--capacity=a,,b", "--capacity: list sources"},
      {"--capacity-mode=shared", "'shared' is not a mode"},
  };
  for (const auto& [words, message] : cases) {
    const auto options = read_job_options(std::string("capacity: ") + words, {});
    EXPECT_THAT(options ? "no error" : options.error(), HasSubstr(message));
  }
  EXPECT_THAT(read_job_options("", {"_SLURM_SPANK_OPTION_capacity_newer=1"}).error(),
              HasSubstr("same version"));
}

TEST(JobOptions, CommasPartThemWhereScrontabAllowsNoSpace) {
  const auto options = read_job_options("capacity:--capacity=a,b,--max-wait=2h,--dws", {}).value();
  EXPECT_EQ(options.capacity, (std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(options.max_wait, 2h);
  EXPECT_TRUE(options.dws);
}

}  // namespace
}  // namespace capacity::test
