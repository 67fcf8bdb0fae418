#include "placement/quote.h"

#include <algorithm>

#include "capacity/text.h"
#include "placement/candidates.h"

namespace capacity {
namespace {

// Whoever keeps others off a machine pays for all of it.
std::string describe_holding(const Terms& terms) {
  const auto& pool = *terms.pool;
  const auto& most = terms.holding.most;
  const bool shares = terms.mode == Mode::kSemiStatic;
  return pool.gpus > 0
             ? counted(shares ? most.gpus : std::int64_t{most.machines} * pool.gpus, "GPU")
             : counted(shares ? most.cpus : std::int64_t{most.machines} * pool.cpus, "CPU");
}

std::string describe_share(const Terms& terms) {
  const bool by_cpus = terms.share.basis == Share::Basis::kCpus && terms.pool->gpus > 0;
  if (!by_cpus && terms.share.basis != Share::Basis::kMemory) return "";
  const auto whole = whole_machines(*terms.pool, 1).parts;
  return fmt::format("; pays for {}% of the machine, its share of the {}",
                     (terms.share.parts * 100 + whole - 1) / whole, by_cpus ? "CPUs" : "memory");
}

// With no --account the job has its user's default one, which could be any.
std::optional<Money> largest_budget(const BudgetConfig& budget, std::string_view account) {
  const auto own = budget.accounts.find(lower(account));
  if (own != budget.accounts.end()) return own->second;
  auto largest = budget.per_account;
  if (!largest || !account.empty()) return largest;
  for (const auto& [name, amount] : budget.accounts) largest = std::max(*largest, amount);
  return largest;
}

std::string describe_budget(const Submission& submission, const Terms& terms, bool is_only_place) {
  const auto budget = largest_budget(submission.config.budget, submission.job.account);
  if (!budget || terms.quote.most <= *budget) return "";
  return fmt::format("; that is more than the account's whole monthly budget of {}, so it {} {}",
                     format_money(*budget, submission.config.currency),
                     describe_doubts(submission, {&terms, 1}).empty() ? "will" : "may",
                     is_only_place ? "be held" : "not run there");
}

// Slurm judges a job after us, and shows our line as an error if it refuses. These options are the
// ones for which its own words do not name the cause.
std::string describe_unchecked(const JobRequest& job, const Pool& pool) {
  std::vector<std::string> options;
  if (job.needs_disk) options.emplace_back("--tmp");
  if (!meets_constraint(pool, job)) options.emplace_back("--constraint");
  if (!job.reservation.empty()) options.emplace_back("--reservation");
  if (options.empty()) return "";
  return "; a quote only: Slurm refuses the job unless these nodes suit its " +
         join(options, " and ");
}

// "exclusive, via flex, then on-demand". A resumable job goes back and forth between its sources.
std::string describe_route(const JobRequest& job, const Terms& terms) {
  auto names = names_of(terms.sources);
  if (!job.options.resumable)
    return fmt::format("{}, via {}", mode_name(terms.mode), join(names, ", then "));
  const auto last = names.back();
  names.pop_back();
  return fmt::format(
      "{}resumable, via {}{}{}",
      terms.mode == Mode::kExclusive ? "" : fmt::format("{}, ", mode_name(terms.mode)),
      join(names, ", "), names.empty() ? "" : " or ", last);
}

// There is a range where the broker will choose by price.
std::string describe_charge(const Submission& submission, const Terms& terms) {
  const auto& job = submission.job;
  const auto money = [&](Money each) {
    return format_money(for_all_tasks(each, job), submission.config.currency);
  };
  const bool rates_differ =
      terms.least < charge_for(terms.quote.rate, terms.share, terms.time_limit);
  if (!job.options.resumable && !(job.deadline && rates_differ))
    return "at most " + money(terms.quote.most);
  return fmt::format("{} to {}", money(terms.least), money(terms.quote.most));
}

std::string describe_terms(const Submission& submission, const Terms& terms, bool is_only_place) {
  const auto& job = submission.job;
  auto quote = fmt::format("{} x {} ({}), {}; {}", terms.holding.most.machines, terms.pool->name,
                           describe_holding(terms), describe_route(job, terms),
                           describe_charge(submission, terms));
  if (job.array_tasks > 1) quote += fmt::format(" for {} tasks", job.array_tasks);
  return quote + describe_budget(submission, terms, is_only_place) + describe_share(terms);
}

}  // namespace

std::string quote_line(const Submission& submission, std::span<const Terms> pools) {
  const auto& job = submission.job;
  const Terms& terms = pools.front();
  auto quote = describe_terms(submission, terms, pools.size() == 1 && submission.alone);
  if (job.time_limit != terms.time_limit)
    quote += "; time limit " + format_duration(terms.time_limit);
  if (job.options.keep > 0s) quote += "; counts --keep=" + format_duration(*job.options.keep);
  for (const auto& note : terms.notes) quote += "; " + note;
  for (const auto& other : pools.subspan(1))
    quote += "; or, if it delivers first, " + describe_terms(submission, other, false);
  return quote + describe_doubts(submission, pools) + describe_unchecked(job, *terms.pool);
}

std::string caution_line(const JobRequest& job, const Terms& terms) {
  if (job.options.resumable && !job.signal) {
    return "with no --signal, its only warning that a slice ends is SIGTERM; "
           "--signal=B:USR1@120 gives it two minutes to save";
  }
  if (!job.interactive || terms.mode != Mode::kExclusive) return "";
  Seconds kept{};
  for (const auto* source : terms.sources)
    kept = std::max(kept, time_kept(*terms.pool, *source, 0s));
  if (kept == 0s) return "";
  return fmt::format(
      "if it fails in its first {}, its machines are kept for {} at your cost; `scapacity release` "
      "ends that",
      format_duration(terms.pool->early_failure),
      format_duration(std::max(kept, job.options.keep.value_or(0s))));
}

}  // namespace capacity
