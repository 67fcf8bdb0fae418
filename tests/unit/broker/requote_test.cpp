#include "placement/requote.h"

#include <gmock/gmock.h>

#include "capacity/text.h"
#include "tests/simulator/world.h"

namespace capacity::model {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Two pools, each of which charges more on its second source.
Config two_priced_pools() {
  auto config = example_config();
  Pool& first = config.pools.front();
  first.cpus = 96;
  first.memory_mb = 680 * 1024LL;
  first.gpu = "a100";
  first.sources[0].kind = "dws";
  first.sources[1].kind = "on-demand";
  first.sources[1].rate = Money{5'000'000};
  Pool second = first;
  second.name = second.gpu = "h100";
  second.rate = Money{4'000'000};
  second.semi_static = second.user_exclusive = std::nullopt;
  for (auto& source : second.sources) {
    source.name = "h-" + source.name;
    source.pool = "h100";
  }
  config.pools.push_back(second);
  return config;
}

class Requoting : public ::testing::Test {
 protected:
  // Places a request as job_submit does, and gives the job as the broker then finds it.
  WaitingJob submitted(JobRequest request, const std::string& options = "") {
    EXPECT_TRUE(read_option_words(request.options, options, "the test"));
    request.time_limit = request.time_limit.value_or(2h);
    placed = place(config, request).value().value();
    const Tag& tag = placed.tag.value();
    return {.tag = tag,
            .quote = tag.quote,
            .in = Partition{find_pool(config, tag.pool), tag.mode},
            .size = {1, request.gpus_per_node.count, 1, 1},
            .limit = *request.time_limit,
            .tasks = request.array_tasks};
  }
  Result<Requote> update(const WaitingJob& job, const std::vector<std::string>& words) const {
    return read_option_change(config, words).and_then([&](const OptionChange& change) {
      return requote(config, job, change);
    });
  }

  const Config config = two_priced_pools();
  const JobRequest whole{.partitions = "a100", .time_limit = 150min, .gpus_per_node = {8}};
  Placement placed;
};

TEST_F(Requoting, GivesTheTermsThatASubmissionWithThoseOptionsGets) {
  auto wide = whole;
  wide.min_nodes = 3;
  wide.array_tasks = 4;
  auto hungry = whole;
  hungry.gpus_per_node = {1};
  hungry.mb_per_node = 480 * 1024LL;
  const struct {
    const char* why;
    JobRequest request;
    const char* options;
  } cases[] = {
      {"one kind of source", whole, "--dws"},
      {"another order", whole, "--capacity=plain,flex"},
      {"a ceiling that drops a source", whole, "--max-cost=60"},
      {"machines that are kept", whole, "--keep=1h"},
      {"an array of wide jobs", wide, "--capacity=on-demand"},
      {"a share by memory, which Slurm does not show", hungry, "--max-wait=1h"},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(c.why);
    const auto changed = update(submitted(c.request), {c.options});
    ASSERT_TRUE(changed) << changed.error();
    EXPECT_EQ(format_tag(changed->tag), format_tag(submitted(c.request, c.options).tag));
    EXPECT_THAT(changed->lines, ElementsAre(placed.quote));
  }
}

TEST_F(Requoting, TakesLimitsOffAndKeepsTheRest) {
  const auto job = submitted(whole, "--dws --max-cost=500 --max-wait=1h --keep=5m");
  const auto freed = update(job, {"--max-cost=none", "--keep=none"}).value();
  EXPECT_THAT(freed.lines.back(), HasSubstr("--capacity=any would also allow plain"));
  EXPECT_EQ(freed.tag, submitted(whole, "--dws --max-wait=1h").tag);
  EXPECT_EQ(update(job, {"--max-wait=none", "--capacity=any"})->tag,
            submitted(whole, "--max-cost=500 --keep=5m").tag);
}

TEST_F(Requoting, CountsWhatHasChangedSinceTheSubmission) {
  auto job = submitted(whole, "--dws");
  job.limit = 1h;
  job.size.machines = 2;
  EXPECT_EQ(update(job, {"--max-wait=1h"})->tag.quote->most, Money{40'000'000});
  job.used = Money{30'000'000};
  EXPECT_THAT(update(job, {"--max-cost=60"}).error(),
              AllOf(HasSubstr("on top of $30.00"), HasSubstr("raise it to 70.0")));
  job.tag = {.pool = "a100", .sources = {"plain"}};
  job.quote.reset();
  EXPECT_EQ(update(job, {"--max-wait=1h"})->tag.quote->most, Money{80'000'000})
      << "the first release wrote no quote";
}

TEST_F(Requoting, AResumableJobIsQuotedForItsSlicesSoFarAndTheRest) {
  auto job = submitted(whole, "--resumable --dws");
  const auto before = job.tag.quote->most;
  job.limit -= 1h;
  job.done = Money{20'000'000};
  const auto changed = update(job, {"--resumable=5m"}).value();
  EXPECT_EQ(changed.tag.resumable, (Resumable{150min, 5min}));
  EXPECT_EQ(changed.tag.quote->most, before);
}

TEST_F(Requoting, EveryPoolGetsTheNewTermsAndOneThatCannotServeIsDropped) {
  auto either = whole;
  either.partitions = "a100,h100";
  auto job = submitted(either);
  const auto narrowed = update(job, {"--dws"}).value();
  EXPECT_EQ(narrowed.tag, submitted(either, "--dws").tag);
  EXPECT_FALSE(narrowed.destination);

  const auto moved = update(job, {"--capacity=h-plain"}).value();
  EXPECT_EQ(moved.destination.value_or(Choice{}).pool, "h100");
  EXPECT_THAT(moved.lines, ElementsAre(HasSubstr("1 x h100"), HasSubstr("drops a100")));
  job.allocated = true;
  job.requeueable = false;
  EXPECT_THAT(update(job, {"--capacity=h-plain"}).error(), HasSubstr("cannot leave a100-excl"));
}

TEST_F(Requoting, RefusesWithTheWayOn) {
  auto small = whole;
  small.gpus_per_node = {1};
  const struct {
    JobRequest request;
    const char* option;
    const char* says;
  } cases[] = {
      {whole, "--max-cost=1", "raise it to 50.00"},
      {whole, "--capacity=nothing", "this site has: flex"},
      {whole, "--keep=99d", "the most is 30d"},
      {whole, "--resumable", "submit it again"},
      {whole, "--burst-after=1h", "submit it again"},
      {whole, "--capacity-mode=semi-static", "submit it again"},
      {whole, "--time=5", "is not one of --dws"},
      {small, "--capacity=plain", "use --capacity-mode=exclusive"},
  };
  auto at_site = small;
  at_site.partitions = "gpu,a100";
  EXPECT_THAT(update(submitted(at_site, "--burst-after=1h"), {"--capacity-mode=exclusive"}).error(),
              HasSubstr("what it asks of gpu"));
  for (const auto& c : cases) {
    const auto refused = update(submitted(c.request), {c.option});
    EXPECT_THAT(refused ? "" : refused.error(), HasSubstr(c.says)) << c.option;
  }
}

}  // namespace
}  // namespace capacity::model
