#include "placement/candidates.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity {
namespace {

using CandidateList = std::vector<Candidate>;

// The features in "a100|h100" or "[a100|h100]". Any other expression gives none, and is Slurm's.
std::vector<std::string_view> features_listed(std::string_view constraint) {
  if (constraint.starts_with('[') && constraint.ends_with(']'))
    constraint = constraint.substr(1, constraint.size() - 2);
  if (constraint.find_first_of("&,*()[]") != std::string_view::npos) return {};
  return split(constraint, '|');
}

bool has_feature(const Pool& pool, std::string_view feature) {
  return !pool.sources.empty() && !feature.empty() && (feature == pool.name || feature == pool.gpu);
}

bool any_pool_has(const Config& config, std::string_view feature) {
  return std::ranges::any_of(config.pools,
                             [&](const Pool& pool) { return has_feature(pool, feature); });
}

// Narrows the candidates, unless that would leave none.
template <class Predicate>
bool prefer(CandidateList& candidates, Predicate wanted) {
  if (std::ranges::none_of(candidates, wanted, &Candidate::pool)) return false;
  std::erase_if(candidates, [&](const Candidate& candidate) { return !wanted(candidate.pool); });
  return true;
}

template <class List, class Predicate>
int place_in(const List& list, Predicate matches) {
  return static_cast<int>(std::ranges::find_if(list, matches) - list.begin());
}

// Nodes that are named by --nodelist leave one partition.
Refusable<> narrow_to_nodes(const Submission& submission, CandidateList& pools) {
  if (submission.nodes.required() == 0) return {};
  const auto& home = submission.nodes.home();
  const auto allows_home = [&](const Candidate& candidate) {
    return candidate.pool == home->pool && candidate.mode.value_or(home->mode) == home->mode;
  };
  if (home && (pools.empty() || std::ranges::any_of(pools, allows_home))) {
    pools = {{home->pool, home->mode}};
    return {};
  }
  return refuse(Obstacle::kNodeList,
                "the nodes {} are not all in one cloud partition{}; name the nodes of one, or drop "
                "--nodelist",
                one_line(submission.job.required_nodes, 80),
                pools.empty() ? "" : " that the job names");
}

// Returns whether the constraint names any pool. One that does not may be met by features that an
// admin has added.
Refusable<bool> narrow_to_features(const Submission& submission, bool ranks, CandidateList& pools) {
  const auto& job = submission.job;
  const auto features = features_listed(job.features);
  const auto is_ours = [&](std::string_view name) { return any_pool_has(submission.config, name); };
  if (std::ranges::none_of(features, is_ours)) return false;
  if (!prefer(pools, [&](const Pool* pool) { return meets_constraint(*pool, job); })) {
    if (!std::ranges::all_of(features, is_ours)) return false;
    return refuse(Obstacle::kShape,
                  "no pool that the job may use meets its --constraint={}; the pools are: {}",
                  one_line(job.features, 80), describe_pools(submission.config));
  }
  for (auto& candidate : pools) {
    if (!ranks) break;
    candidate.rank =
        place_in(features, [&](auto feature) { return has_feature(*candidate.pool, feature); });
    candidate.named = true;
  }
  return true;
}

// Returns whether the sources that the job names pick its pools.
bool narrow_to_sources(const JobOptions& options, bool ranks, CandidateList& pools) {
  if (!narrows_sources(options)) return false;
  prefer(pools, [&](const Pool* pool) { return !accepted_sources(*pool, options).empty(); });
  for (auto& candidate : pools) {
    if (!ranks) break;
    candidate.rank = place_in(options.capacity, [&](const std::string& word) {
      return std::ranges::any_of(candidate.pool->sources,
                                 [&](const Source& source) { return answers_to(source, word); });
    });
    candidate.named = names_source_of(options, *candidate.pool);
  }
  return std::ranges::all_of(
      pools, [&](const Candidate& one) { return names_source_of(options, *one.pool); });
}

// Returns whether the pools that are left have one type of GPU that was asked for.
Refusable<bool> narrow_to_gpus(const Submission& submission, bool picked, CandidateList& pools) {
  const auto& config = submission.config;
  const auto gpus = gpus_wanted(submission.job);
  if (gpus.mixed_types) {
    return refuse(Obstacle::kShape,
                  "a job runs on one type of GPU; ask for one, or make it a heterogeneous job");
  }
  if (gpus.count == 0) {
    // Nobody gets a GPU machine without asking for GPUs or naming its pool.
    if (picked || prefer(pools, [](const Pool* pool) { return pool->gpus == 0; })) return false;
    return fail(
        "the job asks for no GPU; add --gres=gpu:TYPE:COUNT, or name a pool with "
        "--partition: {}",
        describe_pools(config));
  }
  const auto type = gpus.type.empty() && !picked ? config.default_gpu : gpus.type;
  const auto has_type = [&](const Pool* pool) {
    return type.empty() ? pool->gpus > 0 : pool->gpu == type;
  };
  if (prefer(pools, has_type)) return !type.empty();
  const auto other = std::ranges::find_if(
      config.pools, [&](const Pool& pool) { return !pool.sources.empty() && has_type(&pool); });
  const auto wanted = type.empty() ? "GPUs" : fmt::format("gpu:{}", one_line(type, 64));
  if (other == config.pools.end()) {
    return refuse(Obstacle::kShape, "no pool has {}; the pools are: {}", wanted,
                  describe_pools(config));
  }
  return refuse(Obstacle::kShape,
                "the partition or sources that the job names have no {}; pool {} has, from {}",
                wanted, other->name, describe_sources(*other));
}

}  // namespace

NamedPartitions sort_partitions(const Config& config, const JobRequest& job) {
  NamedPartitions named;
  const auto add = [&](const Pool* pool, std::optional<Mode> mode, std::string_view name) {
    const int rank = place_in(named.ours, [&](const Candidate& one) { return one.pool == pool; });
    named.ours.push_back({pool, mode, name, rank, true});
  };
  for (const auto name : split(job.partitions, ',')) {
    const auto* pool = find_pool(config, name);
    if (pool != nullptr && !pool->sources.empty()) {
      add(pool, job.options.mode, name);
    } else if (const auto partition = find_partition(config, name)) {
      add(partition->pool, partition->mode, name);
    } else if (!name.empty()) {
      named.others.emplace_back(name);
    }
  }
  return named;
}

Refusable<Candidates> find_candidates(const Submission& submission, std::vector<Candidate> named,
                                      const std::vector<std::string>& allowed) {
  const auto& job = submission.job;
  Candidates found{std::move(named)};
  auto& pools = found.pools;
  if (auto narrowed = narrow_to_nodes(submission, pools); !narrowed)
    return tl::unexpected(std::move(narrowed.error()));
  const bool listed = !pools.empty();
  if (!listed) {
    pools.reserve(submission.config.pools.size());
    for (const auto& pool : submission.config.pools) {
      if (!pool.sources.empty() && (allowed.empty() || contains(allowed, pool.name)))
        pools.push_back({&pool, job.options.mode});
    }
  }
  const auto constrained = narrow_to_features(submission, !listed, pools);
  if (!constrained) return tl::unexpected(constrained.error());
  const bool by_sources = narrow_to_sources(job.options, !listed && !*constrained, pools);
  // An admin's list of pools gives no GPU machine to a job that asks for no GPU.
  const bool by_admin = !allowed.empty() && gpus_wanted(job).count > 0;
  const auto typed =
      narrow_to_gpus(submission, listed || *constrained || by_sources || by_admin, pools);
  if (!typed && by_admin && !listed) {
    return refuse(Obstacle::kShape, "its partition bursts only to {}; {}", join(allowed, ", "),
                  typed.error().text);
  }
  if (!typed) return tl::unexpected(typed.error());
  found.interchangeable = *typed || *constrained || !allowed.empty();
  return found;
}

bool is_constrained_to_pools(const Config& config, const JobRequest& job) {
  const auto features = features_listed(job.features);
  return !features.empty() && job.site_features != nullptr &&
         std::ranges::all_of(features, [&](std::string_view feature) {
           return any_pool_has(config, feature) &&
                  !job.site_features->contains(std::string(feature));
         });
}

bool meets_constraint(const Pool& pool, const JobRequest& job) {
  return job.features.empty() ||
         std::ranges::any_of(features_listed(job.features),
                             [&](std::string_view feature) { return has_feature(pool, feature); });
}

std::string describe_pools(const Config& config) {
  std::vector<std::string> pools;
  for (const auto& pool : config.pools) {
    if (pool.sources.empty()) continue;
    pools.push_back(pool.gpus > 0 ? fmt::format("{} ({} x gpu:{})", pool.name, pool.gpus, pool.gpu)
                                  : fmt::format("{} ({})", pool.name, counted(pool.cpus, "CPU")));
  }
  return pools.empty() ? "none" : one_line(join(pools, ", "), 600);
}

}  // namespace capacity
