#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capacity/placement.h"
#include "capacity/price.h"
#include "core/placement/sources.h"

namespace capacity {

// The terms on which one pool would run a job.
struct Terms {
  const Pool* pool = nullptr;
  Mode mode = Mode::kExclusive;
  Seconds time_limit{};
  int machines = 0;
  int gpus = 0;  // the most that it holds, over all machines
  Share share;   // the most that it pays for
  Sources sources;
  Quote quote;
  std::vector<std::string> notes;  // why the terms are not what the user might expect
};

// A refusal continues the sentence "pool NAME ...". `mode` is none if the choice is ours.
Result<Terms> terms_of(const Config& config, const Pool& pool, std::optional<Mode> mode,
                       const JobRequest& job);
// What one run of each of the job's array tasks costs together.
Money for_all_tasks(Money each, const JobRequest& job);

// These serve the site's own pools too.
Result<> check_account(const Pool& pool, const JobRequest& job);
Seconds time_limit_of(const Pool& pool, const JobRequest& job);

}  // namespace capacity
