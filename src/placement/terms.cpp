#include "placement/terms.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "placement/slices.h"

namespace capacity {
namespace {

using std::chrono::minutes;

std::string as_time_option(Seconds limit) {
  return "--time=" + format_slurm_duration(std::chrono::floor<minutes>(limit));
}

// A job with --time-min takes a shorter limit if it must.
bool shorten(Terms& terms, Seconds longest, const JobRequest& job) {
  if (job.least_time == 0s || job.least_time > longest) return false;
  terms.time_limit = std::chrono::floor<minutes>(longest);
  return true;
}

// Why the job cannot run in one of the pool's warm sets, if it cannot.
std::optional<std::string> bar_from_set(const Submission& submission, const Terms& terms, Mode mode,
                                        const Fit& fit) {
  const auto& job = submission.job;
  const auto& pool = *terms.pool;
  const auto* set = warm_set(pool, mode);
  if (set == nullptr) return "it has no such set";
  if (fit.machines > 1) return "it runs one-node jobs only";
  if (range_end(job) > 1 && !submission.alone) return "it takes no range of nodes";
  if (fit.needs.gpus == 0 && pool.gpus > 0) return "it runs only jobs that ask for a GPU";
  if (job.options.keep > 0s) return "--keep holds only exclusive machines";
  if (mode == Mode::kSemiStatic && job.sharing == JobRequest::Sharing::kOwnJobsOnly) {
    return "its machines are open to every user";
  }
  if (submission.nodes.left_in(pool, mode) < 1) return "the job excludes all its nodes";
  if (!job.options.resumable && terms.time_limit > longest_limit(pool, *set)) {
    return "its lease allows at most " + as_time_option(longest_limit(pool, *set));
  }
  // A job that names no source takes what the set has, Spot included.
  if (!narrows_sources(job.options)) return std::nullopt;
  for (const auto& name : set->sources) {
    if (contains(terms.sources, find_source(pool, name))) continue;
    return fmt::format("its machines may come from {}, which the job does not accept", name);
  }
  return std::nullopt;
}

// Whether only machines of its own could promise the job its deadline.
bool set_risks_deadline(const JobRequest& job, const Terms& terms, const WarmSet& set) {
  const auto is_reliable = [](const Source* source) { return source->traits.reliable(); };
  return job.deadline && std::ranges::any_of(terms.sources, is_reliable) &&
         std::ranges::none_of(set.sources, [&](const std::string& name) {
           return is_reliable(find_source(*terms.pool, name));
         });
}

Mode preferred_mode(const Submission& submission, const Terms& terms, const Fit& fit) {
  const auto& pool = *terms.pool;
  if (submission.job.sharing == JobRequest::Sharing::kOwnJobsOnly) {
    return pool.user_exclusive ? Mode::kUserExclusive : Mode::kExclusive;
  }
  if (!pool.semi_static || fit.most_machines > 1) return Mode::kExclusive;
  const auto held = hold_shared(pool, submission.job, fit, submission.alone).most;
  const bool needs_part =
      share_of(pool, Mode::kSemiStatic, held).parts < whole_machines(pool, 1).parts;
  const bool is_short = terms.time_limit <= pool.semi_static->short_job &&
                        !set_risks_deadline(submission.job, terms, *pool.semi_static);
  return needs_part || is_short ? Mode::kSemiStatic : Mode::kExclusive;
}

Refusable<> choose_mode(const Submission& submission, Terms& terms, std::optional<Mode> given,
                        const Fit& fit) {
  const auto& job = submission.job;
  const auto mode = given ? *given : preferred_mode(submission, terms, fit);
  if (mode == Mode::kExclusive) return {};
  if (const auto* set = warm_set(*terms.pool, mode); set != nullptr && given) {
    const auto longest = longest_limit(*terms.pool, *set);
    if (terms.time_limit > longest) shorten(terms, longest, job);
  }
  auto bar = bar_from_set(submission, terms, mode, fit);
  // A plugin cannot see which nodes a reservation has, and Slurm's partitions do not mix.
  if (!bar && !given && !job.reservation.empty()) {
    bar = fmt::format("a job in a reservation shares only with --partition={}",
                      partition_name(*terms.pool, mode));
  }
  if (!bar) {
    terms.mode = mode;
    if (set_risks_deadline(job, terms, *warm_set(*terms.pool, mode)))
      terms.notes.emplace_back("only --capacity-mode=exclusive is sure to meet its --deadline");
  } else if (given) {
    return refuse(fit.machines > 1 ? Obstacle::kNodeCount : Obstacle::kTerms,
                  "cannot run it {}: {}; use --capacity-mode=exclusive", mode_name(mode), *bar);
  } else {
    terms.notes.push_back(fmt::format("not {}: {}", mode_name(mode), *bar));
  }
  return {};
}

Refusable<> drop_short_leases(Terms& terms, const JobRequest& job) {
  const auto limit_of = [&](const Source* source) {
    return longest_limit(*terms.pool, *source).value_or(Seconds::max());
  };
  const auto longest = limit_of(std::ranges::max(terms.sources, {}, limit_of));
  if (terms.time_limit > longest && !shorten(terms, longest, job)) {
    return refuse(job.least_time > 0s ? Obstacle::kLeastTime : Obstacle::kTimeLimit,
                  "cannot lease a machine for that long, once its boot is allowed for; the longest "
                  "limit that fits is {}",
                  as_time_option(longest));
  }
  if (job.options.keep >= longest) {
    return fail("leases a machine for jobs of at most {}, so it cannot hold one for --keep={}",
                format_duration(longest), format_duration(*job.options.keep));
  }
  std::erase_if(terms.sources, [&](const Source* source) {
    if (terms.time_limit <= limit_of(source)) return false;
    terms.notes.push_back(fmt::format("not {}: it allows at most {}", source->name,
                                      as_time_option(limit_of(source))));
    return true;
  });
  return {};
}

Refusable<> choose_sources(Terms& terms, const JobRequest& job) {
  const auto& pool = *terms.pool;
  const auto* set = warm_set(pool, terms.mode);
  if (set != nullptr) {
    terms.sources.clear();
    for (const auto& name : set->sources) terms.sources.push_back(find_source(pool, name));
  }
  if (terms.sources.empty()) {
    return fail("has no source that {}; {}--capacity can name {}",
                job.options.dws ? "--dws allows" : "the job accepts",
                job.options.dws ? "without it, " : "", describe_sources(pool));
  }
  if (job.deadline || (job.options.resumable && job.options.capacity.empty() && set == nullptr)) {
    std::ranges::stable_sort(
        terms.sources, [&](const Source* a, const Source* b) { return is_cheaper(pool, *a, *b); });
  }
  if (job.options.resumable) return cut_first_slice(terms, job);
  return set != nullptr ? Refusable<>() : drop_short_leases(terms, job);
}

Refusable<> choose_holding(const Submission& submission, Terms& terms, Fit fit) {
  const auto& pool = *terms.pool;
  if (terms.mode == Mode::kExclusive) {
    const auto left = submission.nodes.left_in(pool, terms.mode);
    if (left < fit.machines) {
      return refuse(Obstacle::kShape, "has too few nodes that --exclude leaves; it needs {}",
                    fit.machines);
    }
    fit.most_machines = static_cast<int>(std::min<std::int64_t>(fit.most_machines, left));
    auto holding = hold_whole(pool, submission.job, fit, submission.alone);
    if (!holding) return tl::unexpected(std::move(holding.error()));
    terms.holding = *holding;
    terms.has_range = fit.machines < fit.most_machines;
  } else {
    terms.holding = hold_shared(pool, submission.job, fit, submission.alone);
  }
  terms.holding.amendments.least_time = least_time_of(submission.job);
  terms.share = share_of(pool, terms.mode, terms.holding.most);
  return {};
}

Payer payer_in(const JobRequest& job) {
  const Payer payer{job.account, job.qos, job.cluster};
  return job.has_defaults ? settled(payer) : payer;
}

Seconds time_charged(const JobRequest& job, const Terms& terms, const Source& source,
                     Seconds limit) {
  const auto keep = job.options.keep.value_or(0s);
  return job.options.resumable
             ? longest_charged_in_slices(*terms.pool, source, terms.mode, limit, keep) +
                   allowance_for_losses(terms, source, job, limit)
             : longest_charged(*terms.pool, source, terms.mode, limit, keep);
}

Amounts quote_on(const Submission& submission, const Terms& terms, const Source& source,
                 Seconds limit) {
  const auto& job = submission.job;
  const auto time = time_charged(job, terms, source, limit);
  const auto rate = highest_rate(submission.config.billing, *terms.pool, source, job.earliest_start,
                                 time, payer_in(job));
  return {.most = charge_for(rate, terms.share, time),
          .per_hour = charge_for(rate, terms.share, 1h),
          .rate = rate};
}

Money charge_on(const Submission& submission, const Terms& terms, const Source& source,
                Seconds limit) {
  return for_all_tasks(quote_on(submission, terms, source, limit).most, submission.job);
}

Refusable<> refuse_cost(const Submission& submission, const Terms& terms, const Source& source,
                        Money ceiling) {
  // The charge never falls as the limit grows.
  minutes affordable{0};
  for (minutes step{1LL << 22}; step > 0min; step /= 2) {
    if (charge_on(submission, terms, source, affordable + step) <= ceiling) affordable += step;
  }
  // Rounded up, so that the amount shown is enough.
  const auto exact = charge_on(submission, terms, source, terms.time_limit);
  const Money cost{(exact.micros + 9'999) / 10'000 * 10'000};
  return fail("may charge {}, which is over --max-cost={}; raise it to {}{}{}",
              format_money(cost, submission.config.currency), format_exact(ceiling),
              format_cents(cost), affordable > 0min ? ", or use " + as_time_option(affordable) : "",
              describe_doubts(submission, {&terms, 1}));
}

Refusable<> keep_under_ceiling(const Submission& submission, Terms& terms) {
  const auto& ceiling = submission.job.options.max_cost;
  if (!ceiling) return {};
  const auto charge = [&](const Source* source) {
    return charge_on(submission, terms, *source, terms.time_limit);
  };
  // An exclusive job can do without a dear source. A warm machine may have come from any.
  const auto* decisive = terms.mode == Mode::kExclusive
                             ? std::ranges::min(terms.sources, {}, charge)
                             : std::ranges::max(terms.sources, {}, charge);
  if (charge(decisive) > *ceiling) return refuse_cost(submission, terms, *decisive, *ceiling);
  std::erase_if(terms.sources, [&](const Source* source) {
    if (charge(source) <= *ceiling) return false;
    terms.notes.push_back(fmt::format("not {}: over --max-cost", source->name));
    return true;
  });
  return {};
}

// The broker counts on a quote, so a job needs a limit, unless a lease has given it one.
Refusable<> require_limit(const Terms& terms) {
  if (terms.time_limit <= kLongestDuration) return {};
  return refuse(Obstacle::kTimeLimit,
                "leases a machine for the job's time limit; set one, like --time=12:00:00");
}

}  // namespace

Refusable<> check_account(const Pool& pool, const JobRequest& job) {
  // The user's default account is not known yet. Slurm checks that one against the partition.
  if (job.account.empty() || pool.allow_accounts.empty() ||
      contains(pool.allow_accounts, lower(job.account))) {
    return {};
  }
  return refuse(Obstacle::kAccount, "is not open to the account {}; it allows {}",
                one_line(job.account, 64), join(pool.allow_accounts, ", "));
}

Seconds time_limit_of(const Pool& pool, const JobRequest& job) {
  if (job.time_limit) return *job.time_limit;
  auto limit = pool.default_time;
  if (job.deadline) {
    limit =
        std::min<Seconds>(limit, std::chrono::floor<minutes>(*job.deadline - job.earliest_start));
  }
  return std::max({limit, job.least_time, Seconds(1min)});
}

Seconds least_time_of(const JobRequest& job) {
  const bool open_ended = !job.time_limit && !job.unlimited_time && job.least_time == 0s;
  return job.deadline && open_ended ? 1min : 0min;
}

Money for_all_tasks(Money each, const JobRequest& job) {
  return cost_of(each, job.array_tasks, 1h);  // a product that cannot overflow
}

Refusable<Terms> terms_of(const Submission& submission, const Pool& pool,
                          std::optional<Mode> mode) {
  const auto& job = submission.job;
  const auto fit = check_account(pool, job).and_then(
      [&] { return fit_job(pool, job, submission.nodes.required(), submission.alone); });
  if (!fit) return tl::unexpected(fit.error());
  Terms terms{.pool = &pool,
              .time_limit = job.unlimited_time ? Seconds::max() : time_limit_of(pool, job),
              .gpus_asked = fit->needs.gpus,
              .sources = accepted_sources(pool, job.options)};
  auto made = choose_mode(submission, terms, mode, *fit)
                  .and_then([&] { return choose_sources(terms, job); })
                  .and_then([&] { return require_limit(terms); })
                  .and_then([&] { return choose_holding(submission, terms, *fit); })
                  .and_then([&] { return keep_under_ceiling(submission, terms); });
  if (!made) return tl::unexpected(std::move(made.error()));

  for (const auto* source : terms.sources) {
    const auto quote = quote_on(submission, terms, *source, terms.time_limit);
    terms.quote = {.most = std::max(terms.quote.most, quote.most),
                   .per_hour = std::max(terms.quote.per_hour, quote.per_hour),
                   .rate = std::max(terms.quote.rate, quote.rate)};
    const auto plain = charge_for(quote.rate, terms.share, terms.time_limit);
    terms.least = source == terms.sources.front() ? plain : std::min(terms.least, plain);
  }
  return terms;
}

Quote quote_for_tag(const Submission& submission, const Terms& terms) {
  return {terms.quote.most, terms.quote.per_hour, terms.quote.rate,
          quoted_for(submission.config.billing, payer_in(submission.job))};
}

std::string describe_doubts(const Submission& submission, std::span<const Terms> pools) {
  if (submission.config.billing.rates.empty()) return "";
  const auto& job = submission.job;
  Doubts all;
  for (const auto& terms : pools) {
    for (const auto* source : terms.sources) {
      const auto doubts =
          doubts_of(submission.config.billing, *terms.pool, *source, job.earliest_start,
                    time_charged(job, terms, *source, terms.time_limit), payer_in(job));
      all = {all.account || doubts.account, all.qos || doubts.qos};
    }
  }
  std::vector<std::string> options;
  if (all.account) options.emplace_back("--account");
  if (all.qos) options.emplace_back(job.qos.empty() ? "--qos" : "a single --qos");
  if (options.empty()) return "";
  return fmt::format("; that is at the dearest rate, which {} may lower", join(options, " and "));
}

}  // namespace capacity
