#include <benchmark/benchmark.h>
#include <algorithm>
#include <deque>

#include "tests/simulator/world.h"

// The real loop, routes and ledger on a large site. Slurm and the clouds are the simulator's, and
// only the time on the broker's loop is counted.
namespace capacity::model {
namespace {

constexpr int kNodesInPool = 500;

// As the config's defaults have it, with both kinds of budget.
Config large_config(int nodes) {
  Config config{.install_id = "7f3a9c1e", .clouds = {{"google", {"google"}}}};
  config.budget.site = config.budget.per_account = Money{1'000'000'000'000'000};
  for (int number = 0; number < nodes / kNodesInPool; ++number) {
    const auto name = fmt::format("pool{:02}", number);
    const Source source{.name = name + "-flex",
                        .pool = name,
                        .cloud = "google",
                        .zones = {"a"},
                        .price = Money{16'000'000},
                        .traits = {.queues = true, .backstop = Backstop::kCloud}};
    config.pools.push_back({.name = name,
                            .gpus = 8,
                            .max_machines = kNodesInPool,
                            .rate = Money{2'500'000},
                            .semi_static = WarmSet{.max_machines = kNodesInPool / 2,
                                                   .idle = 1h,
                                                   .sources = {source.name},
                                                   .follows_demand = true},
                            .sources = {source}});
  }
  return config;
}

// Half its nodes run an exclusive job, and the others four jobs each. As many jobs again are
// pending, which makes five for each node.
class LargeSite {
 public:
  explicit LargeSite(int nodes)
      : w(large_config(nodes), 1, std::filesystem::temp_directory_path()) {
    w.keeps_record = false;
    w.run_for(5s);
  }

  double milliseconds_for(const std::function<void()>& work) {
    const auto before = w.broker.loop_time;
    work();
    return std::chrono::duration<double, std::milli>(w.broker.loop_time - before).count();
  }

  // The median over many seconds of what `work` adds to each.
  double median_for(const std::function<void()>& work) {
    std::vector<double> times;
    while (times.size() < 21) {
      w.run_for(1s);
      times.push_back(milliseconds_for(work));
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  void boot() {
    for (int i = 0; i < kNodesInPool / 2; ++i) {
      for (const auto& pool : w.config.pools) submit(pool, Mode::kExclusive);
    }
    for (int i = 0; i < 9 * kNodesInPool / 2; ++i) {
      for (const auto& pool : w.config.pools) shared_.push_back(submit(pool, Mode::kSemiStatic));
    }
    require([&] {
      return 2 * std::ranges::count_if(
                     w.slurm.cluster.jobs,
                     [](const auto& entry) { return entry.second.state == kRunning; }) ==
             std::ssize(w.slurm.cluster.jobs);
    });
    w.run_for(3s);
  }

  // The oldest shared job ends, and another joins the queue. Slurm then starts the first in line.
  void replace_a_job() {
    const auto id = shared_.front();
    shared_.pop_front();
    w.slurm.cancel(id, w.now);
    shared_.push_back(w.submit(w.asked(id)));
  }

  void end_a_job() {
    w.slurm.cancel(shared_.front(), w.now);
    shared_.pop_front();
  }

  void cancel_all() {
    for (const auto& [id, job] : w.slurm.cluster.jobs) w.slurm.cancel(id, w.now);
    // The warm machines stay for a while, as they should.
    require([&] {
      return w.state().fleet.machines().size() <= w.config.pools.size() * kNodesInPool / 2;
    });
  }

  void restore() {
    w.broker.back_up();
    w.broker.restore_backup();
    require(
        [&] { return w.state().fleet.serving().size() == w.config.pools.size() * kNodesInPool; });
    w.run_for(3s);
  }

  World w;

 private:
  JobId submit(const Pool& pool, Mode mode) {
    return w.submit({.tag = {pool.name, mode, {pool.sources[0].name}},
                     .gpus = mode == Mode::kExclusive ? 8 : 2,
                     .limit = 2h,
                     .runs_for = 2h,
                     .account = fmt::format("account{}", w.slurm.next_id().value % 7)});
  }

  void require(const std::function<bool()>& condition) {
    if (!w.run_until(condition, 5min)) throw std::runtime_error("the site does not settle");
  }

  std::deque<JobId> shared_;
};

void whole_broker(benchmark::State& run) {
  constexpr int kBusySeconds = 30;
  // A job's end, its successor's start and a submission are three changes.
  constexpr int kJobsEachSecond = 34;
  while (run.KeepRunning()) {
    LargeSite site(static_cast<int>(run.range(0)));
    World& w = site.w;
    auto& ms = run.counters;
    ms["mass_boot"] = site.milliseconds_for([&] { site.boot(); });
    ms["sweep"] = site.median_for([&] {
      w.broker.real().note_change();
      w.broker.look();
    });
    ms["one_change"] = site.median_for([&] {
      site.end_a_job();
      w.broker.look();
    });
    ms["busy_second"] = site.milliseconds_for([&] {
      for (int second = 0; second < kBusySeconds; ++second) {
        for (int job = 0; job < kJobsEachSecond; ++job) site.replace_a_job();
        w.run_for(1s);
      }
    }) / kBusySeconds;
    ms["restart"] = site.milliseconds_for([&] {
      w.broker.start();
      w.run_for(3s);
    });
    ms["mass_cancel"] = site.milliseconds_for([&] { site.cancel_all(); });
  }
}
BENCHMARK(whole_broker)->Arg(1'000)->Arg(10'000)->Unit(benchmark::kSecond)->Iterations(1);

void whole_broker_restore(benchmark::State& run) {
  while (run.KeepRunning()) {
    LargeSite site(static_cast<int>(run.range(0)));
    site.boot();
    run.counters["restore"] = site.milliseconds_for([&] { site.restore(); });
  }
}
BENCHMARK(whole_broker_restore)->Arg(1'000)->Arg(10'000)->Unit(benchmark::kSecond)->Iterations(1);

}  // namespace
}  // namespace capacity::model
