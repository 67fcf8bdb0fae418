#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "capacity/placement.h"
#include "placement/holding.h"
#include "placement/named_nodes.h"
#include "placement/sources.h"

namespace capacity {

// A job that is ours, and what is known of it before a pool is chosen.
struct Submission {
  const Config& config;
  const JobRequest& job;
  const NamedNodes& nodes;
  bool alone = true;  // none of the site's partitions is in its list
};

// A quote without its payer's names, which are the same in every pool, and slow to copy.
struct Amounts {
  Money most;
  Money per_hour;
  Money rate;
};

// The terms on which one pool would run a job.
struct Terms {
  const Pool* pool = nullptr;
  Mode mode = Mode::kExclusive;
  Seconds time_limit{};         // of a resumable job, all its work
  Seconds first_slice{};        // the limit that Slurm is given for such a job
  std::int64_t gpus_asked = 0;  // on its fullest machine
  Holding holding;
  bool has_range = false;  // Slurm may give it fewer machines than it can hold
  Share share;             // the most that it pays for
  Sources sources;
  Amounts quote;
  Money least;                     // what the whole limit costs on the cheapest source
  std::vector<std::string> notes;  // why the terms are not what the user might expect
};

// A refusal continues the sentence "pool NAME ...". `mode` is none if the choice is ours.
Refusable<Terms> terms_of(const Submission& submission, const Pool& pool, std::optional<Mode> mode);
Quote quote_for_tag(const Submission& submission, const Terms& terms);
// Names the options for want of which these terms count a rate that may be too high. It continues a
// line, and is empty if there are none.
std::string describe_doubts(const Submission& submission, std::span<const Terms> pools);
// What one run of each of the job's array tasks costs together.
Money for_all_tasks(Money each, const JobRequest& job);

// These serve the site's own pools too.
Refusable<> check_account(const Pool& pool, const JobRequest& job);
Seconds time_limit_of(const Pool& pool, const JobRequest& job);
// Slurm lets a job with a deadline and no time limit start for as long as a minute is left.
Seconds least_time_of(const JobRequest& job);

}  // namespace capacity
