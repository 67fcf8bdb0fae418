#include "replay/workload.h"

#include "capacity/placement.h"
#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity::model {
namespace {

Share share_of(const PastJob& job, const Pool& pool, int machines) {
  Share share{.gpus = each_of(job.gpus, machines),
              .cpus = each_of(job.cpus, machines),
              .memory_mb = each_of(job.memory_mb, machines)};
  if (share.cpus == 0) share.cpus = share.gpus * (pool.cpus / pool.gpus);
  if (share.memory_mb == 0) share.memory_mb = share.cpus * (usable_memory_mb(pool) / pool.cpus);
  return share;
}

// The request points into `job` and `gpu`.
JobRequest request_of(const PastJob& job, const std::string& gpu) {
  const auto nodes = std::max<std::int64_t>(job.nodes, 1);
  return {.options = {.resumable = job.resumable},
          .account = job.account,
          .time_limit = time_limit_of(job),
          .earliest_start = job.submit,
          .deadline = job.deadline,
          .gpus_per_job = {.count = job.gpus, .type = gpu},
          .min_nodes = job.nodes,
          .max_nodes = job.nodes,
          .cpus_per_node = each_of(job.cpus, nodes),
          .mb_per_node = each_of(job.memory_mb, nodes)};
}

Result<PlacedJob> place_request(const Config& config, const PastJob& job,
                                const JobRequest& request) {
  const auto placed = place(config, request);
  if (!placed) return tl::unexpected(placed.error().text);
  if (!*placed || !(*placed)->tag) return fail("no pool can take it");
  const Placement& placement = **placed;
  const auto* pool = find_pool(config, placement.tag->pool);
  const int machines = std::max(placement.machines, 1);
  return PlacedJob{.past = &job,
                   .pool = pool,
                   .gpu = std::string(request.gpus_per_job.type),
                   .tag = *placement.tag,
                   .limit = placement.time_limit > 0s ? placement.time_limit : time_limit_of(job),
                   .machines = machines,
                   .share = share_of(job, *pool, machines)};
}

BurstAfter burst_after(const Config& config, const Site& site, const PastJob& job) {
  if (site.burst) {
    auto after = site.burst->after;
    if (!site.burst->per_gpu_hour) return after;
    const auto hours = std::chrono::duration<double>(time_limit_of(job)) / 1h;
    const auto time = after.time * (hours * static_cast<double>(job.gpus));
    after.time = time < kLongestDuration ? std::chrono::round<Seconds>(time) : kLongestDuration;
    return after;
  }
  if (config.bursts.empty()) return {BurstAfter::Kind::kAuto};
  const auto* rule = find_burst_rule(config, home_partition(config, job));
  const bool applies = rule != nullptr && (rule->accounts.empty() || job.account.empty() ||
                                           contains(rule->accounts, job.account));
  return applies ? rule->after : BurstAfter{};
}

// A job that no pool would take is added to `grounded`.
PlacedJob place_on_site(const Config& config, const Site& site, const PastJob& job, SiteAsk ask,
                        std::vector<Refusal>& grounded) {
  PlacedJob placed{.past = &job, .limit = ask.limit};
  if (const auto after = burst_after(config, site, job); !after.never()) {
    const auto gpu = site.pool_gpu(job.gpu);
    auto request = request_of(job, gpu);
    request.options.burst_after = after;
    request.partitions = home_partition(config, job);
    if (auto bursting = place_request(config, job, request)) {
      placed = std::move(*bursting);
    } else {
      grounded.push_back({&job, bursting.error()});
    }
  }
  placed.tag.site = kSitePartition;
  placed.on_site = std::move(ask);
  return placed;
}

}  // namespace

Result<PlacedJob> place_past_job(const Config& config, const PastJob& job, const std::string& gpu) {
  auto request = request_of(job, gpu);
  // Any option sends a job to the pools, with or without route_gpu_jobs, and this one is harmless.
  request.options.keep = 0s;
  return place_request(config, job, request);
}

std::string_view home_partition(const Config& config, const PastJob& job) {
  if (config.bursts.contains(job.partition)) return job.partition;
  const bool is_unknown = job.partition.empty() || find_partition(config, job.partition);
  if (is_unknown && !config.bursts.empty()) return config.bursts.begin()->first;
  return kSitePartition;
}

Workload place_history(const Config& config, const History& history, const Site& site) {
  Workload workload{.site = site.nodes};
  for (const auto& job : history.jobs) {
    auto ask = ask_of_site(site, job);
    if (ask) {
      workload.jobs.push_back(place_on_site(config, site, job, std::move(*ask), workload.grounded));
    } else if (auto placed = place_past_job(config, job, site.pool_gpu(job.gpu))) {
      workload.jobs.push_back(std::move(*placed));
    } else {
      workload.refusals.push_back({&job, placed.error()});
    }
  }
  return workload;
}

}  // namespace capacity::model
