#include "capacity/placement.h"

#include <algorithm>
#include <tuple>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "core/placement/fit.h"
#include "core/placement/site_nodes.h"
#include "core/placement/sources.h"
#include "core/placement/terms.h"

namespace capacity {
namespace {

constexpr std::size_t kMostReasons = 4;

struct Candidate {
  const Pool* pool = nullptr;
  std::optional<Mode> mode;  // none if the choice is ours
};
using Candidates = std::vector<Candidate>;

struct NamedPartitions {
  Candidates ours;
  std::vector<std::string> others;
};

NamedPartitions sort_partitions(const Config& config, const JobRequest& job) {
  NamedPartitions named;
  for (const auto name : split(job.partitions, ',')) {
    const auto* pool = find_pool(config, name);
    if (pool != nullptr && !pool->sources.empty()) {
      named.ours.push_back({pool, job.options.mode});
    } else if (const auto partition = find_partition(config, name)) {
      named.ours.push_back({partition->pool, partition->mode});
    } else if (!name.empty()) {
      named.others.emplace_back(name);
    }
  }
  return named;
}

// "a100 (8 x a100), small (4 CPUs)"
std::string describe_pools(const Config& config) {
  std::vector<std::string> pools;
  for (const auto& pool : config.pools) {
    if (pool.sources.empty()) continue;
    pools.push_back(pool.gpus > 0 ? fmt::format("{} ({} x gpu:{})", pool.name, pool.gpus, pool.gpu)
                                  : fmt::format("{} ({})", pool.name, counted(pool.cpus, "CPU")));
  }
  return pools.empty() ? "none" : one_line(join(pools, ", "), 600);
}

Result<bool> is_ours(const Config& config, const JobRequest& job, const NamedPartitions& named) {
  if (!named.ours.empty()) return true;
  const bool wants_gpus = gpus_wanted(job).count > 0;
  if (job.options == JobOptions{}) {
    return config.route_gpu_jobs && wants_gpus && named.others.empty() && !job.names_nodes;
  }
  // Slurm hands the options of one component on to all later ones.
  if (job.later_component) return wants_gpus && named.others.empty();
  if (named.others.empty()) return true;
  return fail("the partition {} has no cloud machines; drop --partition, or name a pool: {}",
              one_line(job.partitions, 80), describe_pools(config));
}

// Narrows the candidates, unless that would leave none.
template <class Predicate>
bool prefer(Candidates& candidates, Predicate wanted) {
  if (std::ranges::none_of(candidates, wanted, &Candidate::pool)) return false;
  std::erase_if(candidates, [&](const Candidate& candidate) { return !wanted(candidate.pool); });
  return true;
}

Result<Candidates> find_candidates(const Config& config, const JobRequest& job, Candidates pools) {
  bool picked = !pools.empty();
  if (!picked) {
    pools.reserve(config.pools.size());
    for (const auto& pool : config.pools) {
      if (!pool.sources.empty()) pools.push_back({&pool, job.options.mode});
    }
  }
  if (narrows_sources(job.options)) {
    prefer(pools, [&](const Pool* pool) { return !accepted_sources(*pool, job.options).empty(); });
    picked = picked || std::ranges::all_of(pools, [&](const Candidate& candidate) {
               return names_source_of(job.options, *candidate.pool);
             });
  }

  const auto gpus = gpus_wanted(job);
  if (gpus.mixed_types) {
    return fail("a job runs on one type of GPU; ask for one, or make it a heterogeneous job");
  }
  if (gpus.count == 0) {
    // Nobody gets a GPU machine without asking for GPUs or naming its pool.
    if (prefer(pools, [](const Pool* pool) { return pool->gpus == 0; }) || picked) return pools;
    return fail(
        "the job asks for no GPU; add --gres=gpu:TYPE:COUNT, or name a pool with "
        "--partition: {}",
        describe_pools(config));
  }
  const auto type = gpus.type.empty() && !picked ? config.default_gpu : gpus.type;
  const auto has_type = [&](const Pool* pool) {
    return type.empty() ? pool->gpus > 0 : pool->gpu == type;
  };
  if (prefer(pools, has_type)) return pools;
  const auto other = std::ranges::find_if(
      config.pools, [&](const Pool& pool) { return !pool.sources.empty() && has_type(&pool); });
  const auto wanted = type.empty() ? "GPUs" : fmt::format("gpu:{}", one_line(type, 64));
  if (other == config.pools.end()) {
    return fail("no pool has {}; the pools are: {}", wanted, describe_pools(config));
  }
  return fail("the partition or sources that the job names have no {}; pool {} has, from {}",
              wanted, other->name, describe_sources(*other));
}

// At one price, a job on a larger machine than it needs could be left alone there.
auto cost_rank(const Terms& terms) {
  return std::tuple(terms.quote.per_hour, terms.machines, terms.pool->gpus);
}

Result<Terms> cheapest_terms(const Config& config, const JobRequest& job, const Candidates& pools) {
  std::optional<Terms> best;
  std::vector<std::string> reasons;
  for (const auto& [pool, mode] : pools) {
    auto terms =
        job.options.mode && mode != job.options.mode
            ? fail("cannot be in two modes; use --partition={} with --capacity-mode", pool->name)
            : terms_of(config, *pool, mode, job);
    if (!terms) {
      if (best || reasons.size() >= kMostReasons) continue;
      reasons.push_back(fmt::format("pool {} {}", pool->name, terms.error()));
    } else if (!best || cost_rank(*terms) < cost_rank(*best)) {
      best = std::move(*terms);
    }
  }
  if (best) return std::move(*best);
  if (reasons.size() == 1) return tl::unexpected(reasons.front());
  return fail("no pool can run this job:\n  {}", join(reasons, "\n  "));
}

// "1 x a100 (8 GPUs), exclusive, via flex; at most $240.00"
std::string quote_of(const Terms& terms, const JobRequest& job, std::string_view currency) {
  const auto& pool = *terms.pool;
  auto quote = fmt::format("{} x {} ({}), {}, via {}; at most {}", terms.machines, pool.name,
                           pool.gpus > 0 ? counted(terms.gpus, "GPU")
                                         : counted(std::int64_t{terms.machines} * pool.cpus, "CPU"),
                           mode_name(terms.mode), join(names_of(terms.sources), ", then "),
                           format_money(for_all_tasks(terms.quote.most, job), currency));
  if (job.array_tasks > 1) quote += fmt::format(" for {} tasks", job.array_tasks);
  if (!job.time_limit) quote += "; time limit " + format_duration(terms.time_limit);
  if (job.options.keep > 0s) quote += "; counts --keep=" + format_duration(*job.options.keep);
  for (const auto& note : terms.notes) quote += "; " + note;
  return quote;
}

Placement accept_terms(const Terms& terms, const JobRequest& job, std::vector<std::string> others,
                       std::string_view currency) {
  auto quote = quote_of(terms, job, currency);
  if (!others.empty()) quote += "; unless it starts in " + one_line(join(others, ","), 80);
  others.push_back(partition_name(*terms.pool, terms.mode));
  return {.partitions = join(others, ","),
          .time_limit = terms.time_limit,
          .machines = terms.machines,
          .tag = Tag{.pool = terms.pool->name,
                     .mode = terms.mode,
                     .sources = names_of(terms.sources),
                     .max_wait = job.options.max_wait,
                     .max_cost = job.options.max_cost,
                     .keep = job.options.keep.value_or(0s),
                     .quote = job.recurs ? std::nullopt : std::optional(terms.quote)},
          .quote = std::move(quote)};
}

}  // namespace

Result<std::optional<Placement>> place(const Config& config, const JobRequest& job) {
  const auto site_pool = find_site_pool(config, job);
  if (!site_pool) return tl::unexpected(site_pool.error());
  if (*site_pool != nullptr) return place_on_site_nodes(**site_pool, job);

  auto named = sort_partitions(config, job);
  const auto ours = is_ours(config, job, named);
  if (!ours) return tl::unexpected(ours.error());
  if (!*ours) return std::nullopt;
  if (job.unlimited_time) {
    return fail(
        "a cloud machine is leased for the job's time limit; set one, like --time=12:00:00");
  }
  return check_source_names(config, job.options)
      .and_then([&] { return find_candidates(config, job, std::move(named.ours)); })
      .and_then([&](const Candidates& pools) { return cheapest_terms(config, job, pools); })
      .map([&](const Terms& terms) {
        return std::optional(accept_terms(terms, job, std::move(named.others), config.currency));
      });
}

}  // namespace capacity
