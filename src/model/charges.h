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

// What a run of that size would cost on one source if it started at `now`. Its rate is never above
// that of the job's quote.
Quote price_on(const Config& config, const Partition& partition, const Source& source,
               const Allocation& size, Seconds limit, const JobMemory& memory, Time now);

// A new quote for a job whose size or time limit is no longer what its quote counted, or that has
// none. There is none if the old one holds.
std::optional<Quote> quote_as_it_stands(const Config& config, const Job& job,
                                        const JobMemory& memory, Time now);

// Whether the site bears the whole run.
bool is_free(const Run& run);
// What a run has been charged up to `now`, or up to its end. Suspended time is not left out.
Money charged_so_far(const Run& run, Time now);
// What some of a run's GPUs cost an hour, if they have a rate.
std::optional<Money> hourly_share(const Config& config, const Run& run, int gpus);

// The budget that an account's charges count against: its own, or kNoAccount.
std::string budget_name(const Config& config, const SlurmSetup& slurm, const std::string& account);

}  // namespace capacity
