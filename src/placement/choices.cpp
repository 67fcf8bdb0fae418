#include "placement/choices.h"

#include <algorithm>
#include <tuple>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "placement/layouts.h"
#include "placement/slices.h"

namespace capacity {
namespace {

constexpr std::size_t kMostReasons = 4;
// Each pool adds to a quote that is one line, and to the races that the site can lose.
constexpr std::size_t kMostChoices = 4;
// A machine that nobody has used for a month is forgotten, not kept.
constexpr Seconds kLongestKeep = 30 * kDay;

struct Offer {
  const Candidate* candidate = nullptr;
  Terms terms;
};

// At one price, a job on a larger machine than it needs could be left alone there.
auto preference_of(const Offer& offer) {
  const Terms& terms = offer.terms;
  return std::tuple(offer.candidate->rank, terms.quote.per_hour, terms.holding.most.machines,
                    terms.pool->gpus);
}

// A warm set that Slurm does not have yet leaves the pool's exclusive machines.
Refusable<Terms> within_slurm(const Submission& submission, Terms terms, const Candidate& candidate,
                              PartitionTest slurm_has) {
  const auto partition = partition_name(*terms.pool, terms.mode);
  if (slurm_has(partition)) return terms;
  if (!candidate.mode && terms.mode != Mode::kExclusive &&
      slurm_has(partition_name(*terms.pool, Mode::kExclusive))) {
    return terms_of(submission, *terms.pool, Mode::kExclusive).map([&](Terms whole) {
      whole.notes.push_back(fmt::format("not {}: it is not in Slurm yet", mode_name(terms.mode)));
      return whole;
    });
  }
  return refuse(
      Obstacle::kPartition,
      "is not in Slurm yet, which has no partition {}; an admin must run `scapacity setup`",
      partition);
}

JobRefusal refuse_all(const std::vector<JobRefusal>& reasons) {
  if (reasons.size() == 1) return reasons.front();
  JobRefusal all("no pool can run this job:", reasons.front().cause);
  for (const auto& reason : reasons) {
    all.text += "\n  " + reason.text;
    // A pool that the job does not even fit says least about what is wrong with it.
    if (all.cause == Obstacle::kShape) all.cause = reason.cause;
  }
  return all;
}

// What is wrong with a job in every pool.
Refusable<> check_request(const Config& config, const JobRequest& job) {
  if (job.options.keep > kLongestKeep) {
    return fail("--keep={} would leave machines idle at your cost; the most is {}",
                format_duration(*job.options.keep), format_duration(kLongestKeep));
  }
  if (job.time_limit && job.least_time > *job.time_limit) {
    return refuse(Obstacle::kLeastTime, "--time-min is longer than --time; shorten it");
  }
  const auto shortest = job.least_time > 0s ? job.least_time : job.time_limit.value_or(1min);
  if (job.deadline && job.earliest_start + shortest > *job.deadline) {
    return refuse(
        job.least_time > 0s ? Obstacle::kLeastTime : Obstacle::kTimeLimit,
        "the job cannot run for {} before its --deadline; move that, or give a shorter {}",
        format_duration(shortest), job.options.resumable ? "--time" : "--time-min");
  }
  return check_source_names(config, job.options).map_error([](std::string text) {
    return JobRefusal(std::move(text));
  });
}

class Chooser {
 public:
  Chooser(const Submission& submission, const Candidates& candidates, PartitionTest slurm_has,
          TermsTest may_use)
      : submission_(submission),
        candidates_(candidates),
        slurm_has_(slurm_has),
        may_use_(may_use) {}

  Refusable<Chosen> choose(const std::vector<Candidate>& listed) {
    for (const auto& candidate : candidates_.pools) {
      if (auto terms = terms_in(submission_, candidate)) {
        offers_.push_back({&candidate, std::move(*terms)});
      } else {
        refuse_pool(candidate, terms.error());
      }
    }
    if (offers_.empty()) return tl::unexpected(refuse_all(reasons_));
    std::ranges::stable_sort(offers_, {}, preference_of);
    chosen_.terms.push_back(offers_.front().terms);
    for (auto offer = offers_.begin() + 1; offer != offers_.end(); ++offer) consider(*offer);
    for (const auto& candidate : listed) {
      const auto is_it = [&](const Candidate& one) { return one.listed_as == candidate.listed_as; };
      if (std::ranges::none_of(candidates_.pools, is_it))
        drop(candidate, why_passed_over(candidate));
    }
    return std::move(chosen_);
  }

 private:
  Refusable<Terms> terms_in(const Submission& submission, const Candidate& candidate) const {
    const Pool& pool = *candidate.pool;
    const auto& wanted = submission.job.options.mode;
    if (wanted && candidate.mode != wanted)
      return fail("cannot be in two modes; use --partition={} with --capacity-mode", pool.name);
    auto terms = terms_of(submission, pool, candidate.mode).and_then([&](Terms offered) {
      return within_slurm(submission, std::move(offered), candidate, slurm_has_);
    });
    if (!terms || may_use_ == nullptr) return terms;
    return may_use_(submission, *terms).map([&] { return std::move(*terms); });
  }

  void refuse_pool(const Candidate& candidate, const JobRefusal& refusal) {
    drop(candidate, "it " + refusal.text);
    if (reasons_.size() < kMostReasons)
      reasons_.emplace_back(fmt::format("pool {} {}", candidate.pool->name, refusal.text),
                            refusal.cause);
  }

  void drop(const Candidate& candidate, const std::string& reason) {
    if (!candidate.named || chosen_.dropped.size() >= kMostReasons) return;
    const auto name = candidate.listed_as.empty() ? candidate.pool->name : candidate.listed_as;
    chosen_.dropped.push_back(fmt::format("drops {}: {}", one_line(name, 80), reason));
  }

  std::string why_passed_over(const Candidate& candidate) const {
    const auto type = gpus_wanted(submission_.job).type;
    if (type.empty() || type == candidate.pool->gpu) return "the job's other options rule it out";
    return fmt::format("it has no gpu:{}; with no type in its GRES, the job takes either",
                       one_line(type, 64));
  }

  // Nobody pays for more GPUs in a pool that they did not pick.
  bool will_do(const Offer& offer) const {
    const int rank = offer.candidate->rank;
    const Offer& lead =
        *std::ranges::find(offers_, rank, [](const Offer& one) { return one.candidate->rank; });
    if (&lead == &offer)
      return offer.candidate->named || offer.terms.share.parts <= offers_.front().terms.share.parts;
    return candidates_.interchangeable && offer.terms.share.parts <= lead.terms.share.parts;
  }

  // The job has one time limit, wherever it runs.
  Refusable<Terms> at_first_limit(const Offer& offer) const {
    const auto limit = chosen_.terms.front().time_limit;
    if (offer.terms.time_limit == limit) return offer.terms;
    JobRequest job = submission_.job;
    job.time_limit = limit;
    job.least_time = 0s;
    job.unlimited_time = false;
    return terms_in({submission_.config, job, submission_.nodes, submission_.alone},
                    *offer.candidate);
  }

  std::string why_not_also(const Terms& terms) const {
    const JobRequest& job = submission_.job;
    const Terms& first = chosen_.terms.front();
    if (auto why = why_unmovable(job); !why.empty()) return why + ", so it keeps to one pool";
    if (!meets_constraint(*terms.pool, job) || !job.reservation.empty())
      return "only Slurm can judge its --constraint or --reservation, so it keeps to one pool";
    if (terms.has_range || first.has_range) return "a range of nodes keeps to one pool";
    if (!can_change_layout(submission_, first, terms))
      return "Slurm would lay the job out otherwise there; --mem and --cpus-per-task may avoid "
             "that";
    return chosen_.terms.size() < kMostChoices
               ? ""
               : fmt::format("a job has at most {} pools", kMostChoices);
  }

  void consider(const Offer& offer) {
    const Candidate& candidate = *offer.candidate;
    if (const auto same = std::ranges::find(chosen_.terms, candidate.pool, &Terms::pool);
        same != chosen_.terms.end()) {
      if (candidate.mode.value_or(same->mode) != same->mode)
        drop(candidate, "a job has one mode in each pool");
      return;
    }
    if (!will_do(offer)) return;
    auto terms = at_first_limit(offer);
    const auto reason = terms ? why_not_also(*terms) : "it " + terms.error().text;
    if (!reason.empty()) return drop(candidate, reason);
    chosen_.terms.push_back(std::move(*terms));
  }

  const Submission& submission_;
  const Candidates& candidates_;
  PartitionTest slurm_has_;
  TermsTest may_use_;
  std::vector<Offer> offers_;
  std::vector<JobRefusal> reasons_;
  Chosen chosen_;
};

}  // namespace

std::string why_unmovable(const JobRequest& job) {
  if (job.interactive) return "Slurm cannot requeue an srun or salloc";
  if (job.recurs) return "Slurm lets nobody change a scrontab job";
  if (job.heterogeneous) return "Slurm moves no component of a heterogeneous job";
  if (job.no_requeue) return "it has --no-requeue";
  // A resumable job is made requeueable.
  return job.site_never_requeues && !job.options.resumable
             ? "this site requeues only jobs that have --requeue"
             : "";
}

Refusable<Chosen> choose_pools(const Submission& submission, const NamedPartitions& named,
                               const std::vector<std::string>& allowed, PartitionTest slurm_has,
                               TermsTest may_use) {
  return check_resumable(submission.job)
      .and_then([&] { return check_request(submission.config, submission.job); })
      .and_then([&] { return find_candidates(submission, named.ours, allowed); })
      .and_then([&](const Candidates& candidates) {
        return Chooser(submission, candidates, slurm_has, may_use).choose(named.ours);
      });
}

}  // namespace capacity
