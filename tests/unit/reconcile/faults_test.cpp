#include <cstdlib>

#include "capacity/text.h"
#include "tests/unit/reconcile/world.h"

namespace capacity::model {
namespace {

Submission random_job(World& w) {
  const std::vector<std::string> choices[] = {
      {"flex"}, {"flex", "plain"}, {"plain"}, {"spot", "plain"}};
  const bool small = w.random() % 3 == 0;
  auto job = small ? small_job()
                   : exclusive_job(choices[w.random() % 4], 1 + static_cast<int>(w.random() % 3));
  if (small && w.random() % 2 == 0) job.tag.mode = Mode::kUserExclusive;
  if (small) job.gpus = 1 + static_cast<int>(w.random() % 8);
  if (!small && w.random() % 8 == 0) job.tag.keep = 2min;
  if (w.random() % 8 == 0) job.tag.max_wait = 3min;
  job.limit = 10min * (1 + w.random() % 16);
  job.runs_for = Seconds{1 + w.random() % 200};
  job.fails = w.random() % 4 == 0;
  job.uid = {static_cast<std::uint32_t>(w.random() % 3)};
  job.account = job.uid.value == 0 ? "vision" : "speech";
  job.requeueable = w.random() % 5 != 0;
  return job;
}

template <class Map>
auto* any_of_them(World& w, Map& map) {
  return map.empty() ? nullptr
                     : &*std::next(map.begin(), static_cast<long>(w.random() % map.size()));
}

void make_trouble(World& w) {
  auto* job = any_of_them(w, w.slurm.cluster.jobs);
  auto* vm = any_of_them(w, w.cloud.vms);
  auto* node = any_of_them(w, w.slurm.cluster.nodes);
  switch (w.random() % 14) {
    case 0: w.broker_up = false; break;
    case 1: w.slurm_readable = false; break;
    case 2: w.cloud.stock["flex"] = static_cast<int>(w.random() % 4); break;
    case 3: w.cloud.stock["plain/a"] = static_cast<int>(w.random() % 4); break;
    case 4: w.cloud.failing_boots = static_cast<int>(w.random() % 4); break;
    case 5:
      if (job != nullptr) w.slurm.cancel(job->first, w.now);
      break;
    case 6:
      if (vm != nullptr && vm->second.up()) vm->second.seen.state = CloudMachine::State::kPreempted;
      break;
    case 7:
      if (node->second.power != Node::Power::kUp) break;
      node->second.down = true;
      w.slurm.fail_jobs_on(node->first, w.now);
      break;
    case 8:
      w.state.windows.try_emplace(
          "team",
          Window{
              "team", "a100", w.now + 1min, w.now + 6min, 1min, 2, {"vision"}, {"flex", "plain"}});
      break;
    default: w.slurm_readable = true; w.restart_broker();
  }
}

void live_through(unsigned seed) {
  World w(example_config(), seed);
  w.cloud_errors = 20;
  w.crashes = 3;
  for (int step = 0; step < 40; ++step) {
    if (w.random() % 2 == 0) w.submit(random_job(w));
    make_trouble(w);
    w.run_for(Seconds{1 + w.random() % 30});
  }
  w.cloud_errors = w.crashes = w.cloud.failing_boots = 0;
  w.cloud.stock.clear();
  w.slurm_readable = true;
  w.restart_broker();
  const bool settled = w.run_until([&] {
    bool ended = true;
    for (auto& [id, job] : w.slurm.cluster.jobs) {
      // As its owner would, once told.
      if (job.state == Job::State::kPending && w.now.time_since_epoch() % 1min == 0s)
        job.held = false;
      ended = ended && job.state == Job::State::kEnded;
    }
    return ended && w.is_clean();
  });
  EXPECT_TRUE(settled);
  w.check_books();
  if (!::testing::Test::HasFailure()) return;
  for (const auto& event : w.events)
    fmt::print("{} {}: {}\n", format_time(event.time), event.purpose, event.text);
  for (const auto& [id, job] : w.slurm.cluster.jobs) {
    fmt::print("job {} on [{}]: {}\n", id.value, join(job.nodes, ","), job.admin_comment);
  }
}

// CAPACITY_SEEDS=FIRST-LAST runs other seeds, or replays one.
TEST(Faults, ThePromisesHoldAndOnceFaultsStopEveryJobEndsAndNothingIsLeft) {
  const char* chosen = std::getenv("CAPACITY_SEEDS");
  const auto range = split(chosen != nullptr ? chosen : "1-100", '-');
  for (auto seed = parse_count(range.front()).value();
       seed <= parse_count(range.back()) && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    live_through(static_cast<unsigned>(seed));
  }
}

}  // namespace
}  // namespace capacity::model
