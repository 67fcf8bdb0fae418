#include "core/placement/terms.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "core/placement/fit.h"

namespace capacity {
namespace {

std::string as_time_option(Seconds limit) {
  return "--time=" + format_slurm_duration(std::chrono::floor<std::chrono::minutes>(limit));
}

// Why the job cannot run in one of the pool's warm sets, if it cannot.
std::optional<std::string> bar_from_set(const Terms& terms, const WarmSet& set, const Fit& fit,
                                        const JobRequest& job) {
  const auto& pool = *terms.pool;
  if (fit.machines > 1) return "it runs one-node jobs only";
  if (fit.shared.gpus == 0 && pool.gpus > 0) return "it runs only jobs that ask for a GPU";
  if (job.options.keep > 0s) return "--keep holds only exclusive machines";
  if (terms.time_limit > longest_limit(pool, set)) {
    return "its lease allows at most " + as_time_option(longest_limit(pool, set));
  }
  // A job that names no source takes what the set has, Spot included.
  if (!narrows_sources(job.options)) return std::nullopt;
  for (const auto& name : set.sources) {
    if (contains(terms.sources, find_source(pool, name))) continue;
    return fmt::format("its machines may come from {}, which the job does not accept", name);
  }
  return std::nullopt;
}

Mode preferred_mode(const Terms& terms, const Fit& fit, const JobRequest& job) {
  const auto& pool = *terms.pool;
  if (job.sharing == JobRequest::Sharing::kOwnJobsOnly) {
    return pool.user_exclusive ? Mode::kUserExclusive : Mode::kExclusive;
  }
  const bool suits = pool.semi_static && fit.most_machines == 1 &&
                     (fit.needs_part || terms.time_limit <= pool.semi_static->short_job);
  return suits ? Mode::kSemiStatic : Mode::kExclusive;
}

Result<> choose_mode(Terms& terms, std::optional<Mode> given, const Fit& fit,
                     const JobRequest& job) {
  const auto mode = given ? *given : preferred_mode(terms, fit, job);
  if (mode == Mode::kExclusive) return {};
  const auto* set = warm_set(*terms.pool, mode);
  const auto bar = set == nullptr ? "it has no such set" : bar_from_set(terms, *set, fit, job);
  if (!bar) {
    terms.mode = mode;
  } else if (given) {
    return fail("cannot run it {}: {}; use --capacity-mode=exclusive", mode_name(mode), *bar);
  } else {
    terms.notes.push_back(fmt::format("not {}: {}", mode_name(mode), *bar));
  }
  return {};
}

Result<> drop_short_leases(Terms& terms) {
  Seconds longest{};
  std::erase_if(terms.sources, [&](const Source* source) {
    const auto limit = longest_limit(*terms.pool, *source);
    if (!limit || terms.time_limit <= *limit) return false;
    longest = std::max(longest, *limit);
    terms.notes.push_back(
        fmt::format("not {}: it allows at most {}", source->name, as_time_option(*limit)));
    return true;
  });
  if (!terms.sources.empty()) return {};
  return fail(
      "cannot lease a machine for that long, once its boot is allowed for; the longest "
      "limit that fits is {}",
      as_time_option(longest));
}

Quote quote_on(const Config& config, const Terms& terms, const Source& source, Seconds limit,
               const JobRequest& job) {
  const auto time =
      longest_charged(*terms.pool, source, terms.mode, limit, job.options.keep.value_or(0s));
  const auto rate = highest_rate(config.billing, *terms.pool, source, job.earliest_start, time);
  return {.most = charge_for(rate, terms.share, time),
          .per_hour = charge_for(rate, terms.share, 1h),
          .rate = rate};
}

Money charge_on(const Config& config, const Terms& terms, const Source& source, Seconds limit,
                const JobRequest& job) {
  return for_all_tasks(quote_on(config, terms, source, limit, job).most, job);
}

Result<> refuse_cost(const Config& config, const Terms& terms, const Source& source,
                     const JobRequest& job, Money ceiling) {
  // The charge never falls as the limit grows.
  std::chrono::minutes affordable{0};
  for (std::chrono::minutes step{1LL << 32}; step > 0min; step /= 2) {
    if (charge_on(config, terms, source, affordable + step, job) <= ceiling) affordable += step;
  }
  // Rounded up, so that the amount shown is enough.
  const Money cost{(charge_on(config, terms, source, terms.time_limit, job).micros + 9'999) /
                   10'000 * 10'000};
  return fail("may charge {}, which is over --max-cost={}; raise it to {}{}",
              format_money(cost, config.currency), format_exact(ceiling), format_cents(cost),
              affordable > 0min ? ", or use " + as_time_option(affordable) : "");
}

Result<> keep_under_ceiling(const Config& config, Terms& terms, const JobRequest& job) {
  if (!job.options.max_cost) return {};
  const auto charge = [&](const Source* source) {
    return charge_on(config, terms, *source, terms.time_limit, job);
  };
  // An exclusive job can do without a dear source. A warm machine may have come from any.
  const auto* decisive = terms.mode == Mode::kExclusive
                             ? std::ranges::min(terms.sources, {}, charge)
                             : std::ranges::max(terms.sources, {}, charge);
  if (charge(decisive) > *job.options.max_cost) {
    return refuse_cost(config, terms, *decisive, job, *job.options.max_cost);
  }
  std::erase_if(terms.sources, [&](const Source* source) {
    if (charge(source) <= *job.options.max_cost) return false;
    terms.notes.push_back(fmt::format("not {}: over --max-cost", source->name));
    return true;
  });
  return {};
}

Result<> choose_sources(Terms& terms) {
  const auto& pool = *terms.pool;
  if (const auto* set = warm_set(pool, terms.mode)) {
    terms.sources.clear();
    for (const auto& name : set->sources) terms.sources.push_back(find_source(pool, name));
    return {};
  }
  if (terms.sources.empty()) {
    return fail("has no source that the job accepts; --capacity can name {}",
                describe_sources(pool));
  }
  return drop_short_leases(terms);
}

}  // namespace

Result<> check_account(const Pool& pool, const JobRequest& job) {
  // The user's default account is not known yet. Slurm checks that one against the partition.
  if (job.account.empty() || pool.allow_accounts.empty() ||
      contains(pool.allow_accounts, lower(job.account))) {
    return {};
  }
  return fail("is not open to the account {}; it allows {}", one_line(job.account, 64),
              join(pool.allow_accounts, ", "));
}

Seconds time_limit_of(const Pool& pool, const JobRequest& job) {
  return job.time_limit.value_or(std::max(pool.default_time, job.least_time));
}

Money for_all_tasks(Money each, const JobRequest& job) {
  return cost_of(each, job.array_tasks, 1h);  // a product that cannot overflow
}

Result<Terms> terms_of(const Config& config, const Pool& pool, std::optional<Mode> mode,
                       const JobRequest& job) {
  const auto fit = check_account(pool, job).and_then([&] { return fit_job(pool, job); });
  if (!fit) return tl::unexpected(fit.error());
  Terms terms{.pool = &pool,
              .time_limit = time_limit_of(pool, job),
              .sources = accepted_sources(pool, job.options)};
  auto made = choose_mode(terms, mode, *fit, job).and_then([&] { return choose_sources(terms); });
  terms.machines = terms.mode == Mode::kExclusive ? fit->most_machines : 1;
  // Whoever keeps others off a machine pays for all of it.
  terms.gpus = terms.mode == Mode::kSemiStatic ? static_cast<int>(fit->shared.gpus)
                                               : terms.machines * pool.gpus;
  terms.share = terms.mode == Mode::kSemiStatic ? share_of(pool, terms.mode, fit->shared)
                                                : whole_machines(pool, terms.machines);
  if (made) made = keep_under_ceiling(config, terms, job);
  if (!made) return tl::unexpected(made.error());

  for (const auto* source : terms.sources) {
    const auto quote = quote_on(config, terms, *source, terms.time_limit, job);
    terms.quote = {.most = std::max(terms.quote.most, quote.most),
                   .per_hour = std::max(terms.quote.per_hour, quote.per_hour),
                   .rate = std::max(terms.quote.rate, quote.rate)};
  }
  return terms;
}

}  // namespace capacity
