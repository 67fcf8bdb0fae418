#include "capacity/placement.h"

#include <algorithm>
#include <utility>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "placement/bursting.h"
#include "placement/choices.h"
#include "placement/layouts.h"
#include "placement/quote.h"
#include "placement/site_nodes.h"
#include "placement/slices.h"

namespace capacity {
namespace {

using Placed = Refusable<std::optional<Placement>>;

// Whether it has an option that means nothing on the site's own nodes.
bool has_cloud_options(const JobOptions& options) {
  return options != JobOptions{.burst_after = options.burst_after};
}

bool picks_nodes(const JobRequest& job) {
  return !job.required_nodes.empty() || !job.features.empty() || !job.reservation.empty();
}

Result<bool> is_ours(const Config& config, const JobRequest& job, const NamedPartitions& named,
                     const NamedNodes& nodes) {
  if (!named.ours.empty() || (named.others.empty() && nodes.home())) return true;
  const bool wants_gpus = gpus_wanted(job).count > 0;
  if (!has_cloud_options(job.options)) {
    if (!named.others.empty() || job.options.burst_after) return false;
    if (!picks_nodes(job)) return config.route_gpu_jobs && wants_gpus;
    return job.required_nodes.empty() && job.reservation.empty() &&
           is_constrained_to_pools(config, job);
  }
  // Slurm hands the options of one component on to all later ones.
  if (job.later_component) return wants_gpus && named.others.empty();
  if (named.others.empty()) return true;
  return fail("the partition {} has no cloud machines; drop --partition, or name a pool: {}",
              one_line(job.partitions, 80), describe_pools(config));
}

Tag make_tag(const Submission& submission, const Terms& terms) {
  const auto& job = submission.job;
  Tag tag{.pool = terms.pool->name,
          .mode = terms.mode,
          .sources = names_of(terms.sources),
          .max_wait = job.options.max_wait,
          .max_cost = job.options.max_cost,
          .keep = job.options.keep.value_or(0s),
          .quote = job.recurs ? std::nullopt : std::optional(quote_for_tag(submission, terms)),
          .signal = job.signal};
  if (job.options.resumable) {
    tag.resumable = {terms.time_limit, std::min(*job.options.resumable, terms.time_limit),
                     job.deadline};
  }
  return tag;
}

void add_choices(Tag& tag, const Submission& submission, const Chosen& chosen,
                 const Layouts& layouts) {
  const auto& job = submission.job;
  for (std::size_t i = 0; i < chosen.terms.size(); ++i) {
    const Terms& terms = chosen.terms[i];
    tag.choices.push_back({terms.pool->name, terms.mode, names_of(terms.sources),
                           quote_for_tag(submission, terms), terms.holding.most, layouts.each[i]});
    tag.shares = tag.shares ||
                 (terms.mode == Mode::kExclusive && job.sharing == JobRequest::Sharing::kAllowed);
  }
}

Placement accept(const Submission& submission, const Chosen& chosen,
                 std::vector<std::string> partitions, const std::optional<BurstWish>& wish) {
  const auto& job = submission.job;
  const Terms& terms = chosen.terms.front();
  const auto layouts = lay_out(submission, chosen.terms);
  const auto site = join(partitions, ",");
  auto tag = make_tag(submission, terms);
  if (wish || chosen.terms.size() > 1) {
    add_choices(tag, submission, chosen, layouts);
    tag.site = site;
  }
  auto quote = quote_line(submission, chosen.terms);
  for (const auto& dropped : chosen.dropped) quote += "; " + dropped;
  if (!site.empty()) quote += "; unless it starts in " + one_line(site, 80);
  auto time_limit = tag.resumable ? terms.first_slice : terms.time_limit;
  if (wish) {
    tag.burst = wish->burst;
    // The pool's default may be more than the site's partition allows, or far less than it gives.
    if (!job.time_limit && !job.unlimited_time) tag.burst->limit = std::exchange(time_limit, 0s);
    quote += describe_burst(job, *wish);
  } else {
    partitions.push_back(partition_name(*terms.pool, terms.mode));
  }
  return {.partitions = join(partitions, ","),
          .time_limit = time_limit,
          .machines = terms.holding.most.machines,
          .amendments = layouts.first,
          .tag = std::move(tag),
          .quote = std::move(quote),
          .caution = caution_line(job, terms)};
}

// Whether the site's partitions can run the job is for Slurm to say.
Placement leave_to_site(const NamedPartitions& named, const JobRefusal& refusal) {
  const auto partitions = join(named.others, ",");
  std::vector<std::string> names;
  names.reserve(named.ours.size());
  for (const auto& candidate : named.ours) names.emplace_back(candidate.listed_as);
  const auto dropped = names.empty() ? "does not burst" : "drops " + one_line(join(names, ","), 80);
  return {.partitions = partitions,
          .quote = fmt::format("{}, and leaves the job to {}: {}", dropped,
                               one_line(partitions, 80), refusal.text)};
}

struct Placer {
  const Config& config;
  PartitionTest slurm_has;

  Placed in_pools(const JobRequest& job, const NamedPartitions& named, const NamedNodes& nodes,
                  const std::optional<BurstWish>& wish) const {
    for (const auto& name : named.others) {
      if (slurm_has(name)) continue;
      return refuse(Obstacle::kPartition, "invalid partition specified: {}; the pools are: {}",
                    one_line(name, 64), describe_pools(config));
    }
    const Submission submission{config, job, nodes, named.others.empty()};
    if (job.options.resumable && !submission.alone) {
      return refuse(Obstacle::kPartition,
                    "a --resumable job runs only in a pool; drop {} from --partition",
                    one_line(join(named.others, ","), 80));
    }
    if (!wish && job.options.burst_after && !submission.alone)
      return leave_to_site(named, JobRefusal("it has --burst-after=never"));
    const auto chosen = wish ? choose_for_burst(submission, named, *wish, slurm_has)
                             : choose_pools(submission, named, {}, slurm_has);
    if (chosen) return accept(submission, *chosen, named.others, wish);
    if (submission.alone) return tl::unexpected(chosen.error());
    // Most jobs that ask for no GPU have no pool, and their owners need not hear of that.
    if (named.ours.empty() && gpus_wanted(job).count == 0 &&
        (!wish->burst.asked || job.options.burst_after == job.defaults.burst_after))
      return std::nullopt;
    return leave_to_site(named, chosen.error());
  }

  Placed from_site_pool(const Pool& pool, JobRequest job) const {
    const auto wish =
        pool.node_class == kMpiClass ? std::nullopt : wish_to_burst(config, job, pool.name);
    if (!wish) return place_on_site_nodes(pool, job);
    auto plain = job;
    plain.options = {};
    const auto here = place_on_site_nodes(pool, plain);
    if (!here) return here;
    if (here->time_limit > 0s) job.time_limit = here->time_limit;
    auto placed = in_pools(job, {.others = {pool.name}}, {}, wish);
    if (!placed || (*placed && (*placed)->tag)) return placed;
    auto stays = *here;
    if (*placed) stays.caution = (*placed)->quote;
    return stays;
  }

  Placed place(const JobRequest& job) const {
    const auto site_pool = find_site_pool(config, job);
    if (!site_pool) return tl::unexpected(site_pool.error());
    if (*site_pool != nullptr) return from_site_pool(**site_pool, job);

    auto named = sort_partitions(config, job);
    const bool may_be_ours = !named.ours.empty() || named.others.empty();
    const auto nodes = may_be_ours ? NamedNodes(config, job) : NamedNodes();
    const auto ours = is_ours(config, job, named, nodes);
    const bool asks = job.options.burst_after && !job.options.burst_after->never();
    if (!asks && ours.value_or(false)) return in_pools(job, named, nodes, std::nullopt);
    auto stays = ours ? Placed(std::nullopt) : Placed(tl::unexpected(ours.error()));
    if (!asks && config.bursts.empty()) return stays;

    if (job.partitions.empty() && !find_partition(config, job.default_partition) &&
        !job.default_partition.empty())
      named.others.emplace_back(job.default_partition);
    if (asks && named.others.empty()) {
      return refuse(Obstacle::kPartition,
                    "--burst-after is for a job in one of the site's own partitions; name that "
                    "with --partition, or drop the option");
    }
    if (const auto wish = wish_to_burst(config, job, join(named.others, ",")))
      return in_pools(job, named, nodes, wish);
    return stays;
  }
};

// Defaults serve every job that a user submits, so each applies only where it makes sense. Only one
// that says where machines come from sends a job to the cloud.
JobRequest with_its_defaults(const Config& config, JobRequest job) {
  const auto named = sort_partitions(config, job);
  auto defaults = job.defaults;
  const bool is_asked_for = named.others.empty() && job.options.node_class.empty() &&
                            !job.options.burst_after &&
                            (!named.ours.empty() || has_cloud_options(job.options) ||
                             is_constrained_to_pools(config, job));
  if (is_asked_for) defaults.burst_after.reset();
  auto merged = job;
  merged.options = with_defaults(job.options, defaults);
  const auto site = job.partitions.empty() ? job.default_partition : job.partitions;
  const bool is_routed =
      named.others.empty() && job.options.node_class.empty() && !merged.options.burst_after &&
      (is_ours(config, job, named, NamedNodes(config, job)).value_or(false) ||
       (narrows_sources(defaults) && gpus_wanted(job).count > 0 && !picks_nodes(job)));
  const bool is_ours_alone = is_asked_for || is_routed;
  if (!is_ours_alone && named.ours.empty() && !wish_to_burst(config, merged, site)) {
    job.options.burst_after = merged.options.burst_after;
    return job;
  }
  if (!is_ours_alone || !check_resumable(merged)) merged.options.resumable = job.options.resumable;
  // An option would take a job that names no partition straight to the cloud.
  if (!is_ours_alone) merged.partitions = site;
  return merged;
}

}  // namespace

Refusable<std::optional<Placement>> place(const Config& config, const JobRequest& job,
                                          PartitionTest slurm_has) {
  const Placer placer{config, slurm_has};
  if (job.defaults == JobOptions{}) return placer.place(job);
  const auto merged = with_its_defaults(config, job);
  auto placed = placer.place(merged);
  if (!placed && has_cloud_options(merged.options) && merged.options != job.options)
    placed.error().text += fmt::format("; some of its options are from {}", kDefaultsVariable);
  return placed;
}

}  // namespace capacity
