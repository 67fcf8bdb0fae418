#include "placement/bursting.h"

#include "capacity/text.h"

namespace capacity {
namespace {

// An admin's choice must not have a small job pay for a large machine.
Refusable<> check_fair_share(const Terms& terms) {
  if (terms.pool->gpus == 0 || terms.share.parts < whole_machines(*terms.pool, 1).parts ||
      2 * terms.gpus_asked > terms.pool->gpus)
    return {};
  return fail("would charge it for all {} of a machine; --burst-after accepts that",
              counted(terms.pool->gpus, "GPU"));
}

Refusable<> check_may_burst(const JobRequest& job, const BurstWish& wish) {
  if (job.recurs || job.heterogeneous) return fail("{}", why_unmovable(job));
  if (!job.required_nodes.empty() || !job.reservation.empty())
    return fail("its --nodelist or --reservation ties it to the site's nodes");
  if (job.other_gres) return fail("the pools have no GRES but GPUs");
  // A default must not cut short a job that counts on its partition's limit.
  const bool is_explicit = wish.burst.asked && job.options.burst_after != job.defaults.burst_after;
  if (!job.time_limit && !is_explicit) return fail("it has no --time, and so no price");
  if (wish.burst.asked) return {};
  if (const auto why = why_unmovable(job); !why.empty())
    return fail("{}, so it could not come back; --burst-after accepts that", why);
  return {};
}

Refusable<> check_constraint(const Submission& submission, const Terms& terms) {
  if (meets_constraint(*terms.pool, submission.job)) return {};
  return fail("does not have the features of its --constraint");
}

Refusable<> check_for_admin(const Submission& submission, const Terms& terms) {
  // A shorter limit would hold on the site's nodes too.
  if (terms.time_limit != submission.job.time_limit) return fail("has no lease for all its --time");
  return check_constraint(submission, terms).and_then([&] { return check_fair_share(terms); });
}

}  // namespace

std::optional<BurstWish> wish_to_burst(const Config& config, const JobRequest& job,
                                       std::string_view site) {
  const auto* rule = find_burst_rule(config, site);
  if (const auto& own = job.options.burst_after)
    return own->never() ? std::nullopt : std::optional(BurstWish{{*own, true}, rule});
  if (rule == nullptr || rule->after.never()) return std::nullopt;
  // The user's default account is not known yet. The broker checks that one.
  if (!job.account.empty() && !rule->accounts.empty() &&
      !contains(rule->accounts, lower(job.account)))
    return std::nullopt;
  return BurstWish{{rule->after}, rule};
}

Refusable<Chosen> choose_for_burst(const Submission& submission, const NamedPartitions& named,
                                   const BurstWish& wish, PartitionTest slurm_has) {
  const auto& job = submission.job;
  // Whoever asks for a burst may also say where to.
  const bool picks = wish.burst.asked && narrows_sources(job.options);
  return check_may_burst(job, wish).and_then([&] {
    return choose_pools(
        submission, named,
        wish.rule == nullptr || picks ? std::vector<std::string>() : wish.rule->pools, slurm_has,
        wish.burst.asked ? check_constraint : check_for_admin);
  });
}

std::string describe_burst(const JobRequest& job, const BurstWish& wish) {
  const BurstAfter& after = wish.burst.after;
  auto text = after.kind == BurstAfter::Kind::kAuto ? " in the time that is worth waiting"
                                                    : " within " + format_duration(after.time);
  if (!job.time_limit && !job.unlimited_time) text += "; that time limit applies once it bursts";
  if (const auto why = why_unmovable(job); !why.empty())
    text += fmt::format("; once it has cloud nodes it waits for them, since {}", why);
  if (wish.burst.asked) return text;
  if (job.account.empty() && !wish.rule->accounts.empty())
    text += ", or its account is not " + one_line(join(wish.rule->accounts, " or "), 80);
  return text + "; --burst-after=never keeps it there";
}

}  // namespace capacity
