#include "replay/baselines.h"

#include <algorithm>
#include <array>
#include <list>

#include "capacity/pool.h"

namespace capacity::model {
namespace {

using PoolJobs = std::vector<PlacedJob>;
using JobsByPool = std::map<const Pool*, PoolJobs>;

constexpr std::array<Seconds, 17> kTimeouts{
    1min, 2min, 3min, 5min, 10min, 15min, 20min, 30min, 45min, 1h, 90min, 2h, 3h, 4h, 8h, 12h, 24h};
constexpr std::array kFleetPercents{60, 70, 80, 90, 100};  // of the peak

// One machine.
struct Box {
  Share free;
  Money price;
  Time paid_from;
  Time ready;
  Time last_end;  // of the jobs that it has been given
};

// The machines of one pool, and the jobs on them.
class Boxes {
 public:
  explicit Boxes(const Pool& pool) : pool_(pool) {}

  std::list<Box> all;

  Box& add(const PlacedJob& job, Time paid_from, Time ready) {
    return all.emplace_back(Box{.free = {pool_.gpus, pool_.cpus, usable_memory_mb(pool_)},
                                .price = find_source(pool_, job.tag.sources.front())->price,
                                .paid_from = paid_from,
                                .ready = ready,
                                .last_end = ready});
  }

  // As many as the job needs, if so many have room: the ready, the fullest, the last used.
  std::vector<Box*> with_room(const PlacedJob& job, Time now) {
    std::vector<Box*> found;
    for (auto& box : all) {
      if (box.free.gpus >= job.share.gpus && box.free.cpus >= job.share.cpus &&
          box.free.memory_mb >= job.share.memory_mb) {
        found.push_back(&box);
      }
    }
    // When a running job will end is hidden from every policy.
    std::ranges::stable_sort(found, {}, [&](const Box* box) {
      return std::tuple(box->ready > now, box->free.gpus, now - std::min(box->last_end, now));
    });
    found.resize(std::min(found.size(), static_cast<std::size_t>(job.machines)));
    return found;
  }

  void start(const PlacedJob& job, const std::vector<Box*>& boxes, Time now, Outcome& outcome) {
    for (const auto* box : boxes) now = std::max(now, box->ready);
    outcome.run(*job.past, now);
    for (auto* box : boxes) {
      change(*box, job.share, -1);
      box->last_end = std::max(box->last_end, now + job.past->runs_for);
      ends_.emplace(now + job.past->runs_for, std::pair(box, job.share));
    }
  }

  Time next_end() const { return ends_.empty() ? Time::max() : ends_.begin()->first; }

  void end_jobs(Time now) {
    for (; !ends_.empty() && next_end() <= now; ends_.erase(ends_.begin())) {
      change(*ends_.begin()->second.first, ends_.begin()->second.second, 1);
    }
  }

 private:
  static void change(Box& box, const Share& share, int sign) {
    box.free.gpus += sign * share.gpus;
    box.free.cpus += sign * share.cpus;
    box.free.memory_mb += sign * share.memory_mb;
  }

  const Pool& pool_;
  std::multimap<Time, std::pair<Box*, Share>> ends_;
};

// Slurm gives a job the machines that are there, and powers up the rest in one order. With no
// timeout, each job has new machines to itself. Returns the most that there were at once.
std::size_t run_elastic(const PoolJobs& jobs, std::optional<Seconds> timeout, Seconds boot,
                        QueueDelays delays, Outcome& outcome) {
  const Pool& pool = *jobs.front().pool;
  Boxes boxes(pool);
  const auto power_down = [&](Time now) {
    boxes.end_jobs(now);
    boxes.all.remove_if([&](const Box& box) {
      const auto off = box.last_end + timeout.value_or(0s);
      if (off <= now) outcome.pay(pool, box.price, off - box.paid_from);
      return off <= now;
    });
  };
  std::size_t peak = 0;
  for (const auto& job : jobs) {
    const auto now = job.past->submit;
    power_down(now);
    auto chosen = timeout ? boxes.with_room(job, now) : std::vector<Box*>();
    const auto granted = now + delays.next(job.tag.sources.front());
    while (std::ssize(chosen) < job.machines) {
      chosen.push_back(&boxes.add(job, granted, granted + boot));
    }
    boxes.start(job, chosen, now, outcome);
    peak = std::max(peak, boxes.all.size());
  }
  power_down(Time::max());
  return peak;
}

// Any job that fits starts, the oldest first. A machine goes once no job is left for it.
void run_fleet(const PoolJobs& jobs, int machines, Outcome& outcome) {
  const Pool& pool = *jobs.front().pool;
  Boxes boxes(pool);
  Time now = jobs.front().past->submit;
  for (int i = 0; i < machines; ++i) boxes.add(jobs.front(), now, now);
  std::list<const PlacedJob*> queue;
  for (auto next = jobs.begin(); next != jobs.end() || !queue.empty();) {
    now = std::min(next == jobs.end() ? Time::max() : next->past->submit, boxes.next_end());
    boxes.end_jobs(now);
    while (next != jobs.end() && next->past->submit <= now) queue.push_back(&*next++);
    std::vector<const PlacedJob*> too_large;
    queue.remove_if([&](const PlacedJob* job) {
      const bool no_smaller = std::ranges::any_of(too_large, [&](const PlacedJob* other) {
        return job->machines >= other->machines && job->share.gpus >= other->share.gpus &&
               job->share.cpus >= other->share.cpus &&
               job->share.memory_mb >= other->share.memory_mb;
      });
      if (no_smaller) return false;
      const auto chosen = boxes.with_room(*job, now);
      const bool fits = std::ssize(chosen) == job->machines;
      if (fits) boxes.start(*job, chosen, now, outcome);
      if (!fits) too_large.push_back(job);
      return fits;
    });
  }
  for (const auto& box : boxes.all) {
    outcome.pay(pool, box.price, std::max(box.last_end, jobs.back().past->submit) - box.paid_from);
  }
}

Config with_whole_machines(Config config, bool only_largest) {
  const auto pools = config.pools;
  std::erase_if(config.pools, [&](const Pool& pool) {
    return only_largest && std::ranges::any_of(pools, [&](const Pool& other) {
             return other.gpu == pool.gpu && other.gpus > pool.gpus && !other.sources.empty();
           });
  });
  for (auto& pool : config.pools) pool.semi_static.reset();
  return config;
}

// A job that only the real config can place keeps its pool there, so that all run the same jobs.
JobsByPool place_again(const Config& config, const Workload& workload) {
  JobsByPool pools;
  for (const auto& job : workload.jobs) {
    auto placed = place_past_job(config, *job.past, job.gpu).value_or(job);
    pools[placed.pool].push_back(std::move(placed));
  }
  return pools;
}

Outcome run_pools(const JobsByPool& pools, std::optional<Seconds> timeout,
                  const Assumptions& assumed) {
  Outcome outcome;
  for (const auto& [pool, jobs] : pools) {
    const QueueDelays delays(assumed, static_cast<std::uint64_t>(pool->gpus));
    run_elastic(jobs, timeout, assumed.boot, delays, outcome);
  }
  return outcome;
}

void add_fleets(const JobsByPool& pools, std::vector<Baseline>& baselines) {
  std::array<Baseline, kFleetPercents.size()> fleets;
  const Assumptions no_queue;
  for (const auto& [pool, jobs] : pools) {
    Outcome unused;
    const auto peak = static_cast<int>(run_elastic(jobs, 0s, 0s, {no_queue, 0}, unused));
    const int least = std::ranges::max(jobs, {}, &PlacedJob::machines).machines;
    for (std::size_t i = 0; i < fleets.size(); ++i) {
      const int machines = std::max((peak * kFleetPercents[i] + 99) / 100, least);
      fleets[i].machines += machines;
      run_fleet(jobs, machines, fleets[i].outcome);
    }
  }
  for (auto& fleet : fleets) {
    fleet.kind = Baseline::Kind::kFixedFleet;
    if (fleet.machines != baselines.back().machines) baselines.push_back(std::move(fleet));
  }
}

}  // namespace

std::vector<Baseline> run_baselines(const Config& config, const Workload& workload,
                                    const Assumptions& assumed) {
  using Kind = Baseline::Kind;
  const auto all_shapes = with_whole_machines(config, false);
  const auto largest_shapes = with_whole_machines(config, true);
  const auto exact = place_again(all_shapes, workload);
  const auto largest = place_again(largest_shapes, workload);
  std::vector<Baseline> baselines{{.outcome = run_pools(exact, std::nullopt, assumed)}};
  for (const auto kind : {Kind::kTimeoutExact, Kind::kTimeoutLargest}) {
    for (const auto timeout : kTimeouts) {
      const auto& pools = kind == Kind::kTimeoutExact ? exact : largest;
      baselines.push_back(
          {.kind = kind, .timeout = timeout, .outcome = run_pools(pools, timeout, assumed)});
    }
  }
  add_fleets(largest, baselines);
  return baselines;
}

std::optional<double> timeout_waste_at(const std::vector<Baseline>& baselines, double mean_wait) {
  std::optional<double> least;
  const Baseline* previous = nullptr;
  for (const auto& baseline : baselines) {
    const auto* shorter = std::exchange(previous, &baseline);
    const double wait = baseline.outcome.mean_wait();
    if (baseline.timeout == 0s || wait > mean_wait) continue;
    double waste = baseline.outcome.waste_percent();
    if (shorter != nullptr && shorter->kind == baseline.kind &&
        shorter->outcome.mean_wait() > mean_wait) {
      const double part = (mean_wait - wait) / (shorter->outcome.mean_wait() - wait);
      waste = std::min(waste, waste + part * (shorter->outcome.waste_percent() - waste));
    }
    least = std::min(least.value_or(waste), waste);
  }
  return least;
}

}  // namespace capacity::model
