#pragma once

#include <optional>

#include "capacity/pool.h"
#include "model/cluster.h"
#include "model/jobs.h"

// What the broker's jobs and runs cost, by the one price.
namespace capacity {

// The quote that binds a job: the last that was accepted, or else the one in its tag.
std::optional<Quote> quote_of(const JobMemory& memory);
// What Slurm has given an allocated job.
Allocation allocation_of(const Job& job);

// The result points into both.
Payer payer_of(const Job& job, const SlurmSetup& slurm);

// All that a job's price depends on, besides where it runs and for how long.
struct Pricing {
  const Config& config;
  const JobMemory& memory;
  Payer payer;
  Time now;
};

// The highest rate at which a job can be charged, if it has a quote. That is its quote's, unless it
// has been given a dearer account or QOS since.
std::optional<Money> most_rate_of(const Pricing& job, const Partition& partition, Seconds limit);

// What a run of that size would cost on one source if it started now, at no more than that rate.
Quote price_on(const Pricing& job, const Partition& partition, const Source& source,
               const Allocation& size, Seconds limit);

// The quote, which may have counted a dearer account or QOS, at the rate for the job's own.
Quote at_own_rate(const Pricing& job, const Partition& partition, Seconds limit, Quote quote);

// The most that a run can cost, and the main reason why that is not what its quote says.
struct Restated {
  enum class Cause { kNoQuote, kSize, kTimeLimit, kPayer };
  Cause cause;
  Money most;
};
// There is none if the quote holds.
std::optional<Restated> quote_as_it_stands(const Pricing& pricing, const Job& job);

// Whether the site bears the whole run.
bool is_free(const Run& run);
// What a run has been charged up to `now`, or up to its end. Suspended time is not left out.
Money charged_so_far(const Run& run, Time now);
// What some of a run's GPUs cost an hour, if they have a rate.
std::optional<Money> hourly_share(const Config& config, const Run& run, int gpus);

// The budget that an account's charges count against: its own, or kNoAccount.
std::string budget_name(const Config& config, const SlurmSetup& slurm, const std::string& account);

}  // namespace capacity
