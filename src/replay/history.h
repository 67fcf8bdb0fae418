#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "csv/table.h"
#include "sacct/sacct.h"

// The jobs that a replay submits.
namespace capacity::model {

constexpr std::size_t kMostPastJobs = 1'000'000;

struct PastJob {
  std::string label;
  std::string user;
  std::string account;  // empty if not known
  Time submit;
  Seconds runs_for{};
  Seconds limit{};  // 0 if not known
  std::string gpu;  // empty for any type
  // Totals over its nodes. 0 means that it was not given.
  std::int64_t gpus = 0;
  std::int64_t cpus = 0;
  std::int64_t memory_mb = 0;
  std::int64_t nodes = 0;
  bool failed = false;
  std::string partition;          // empty if not known
  std::optional<Seconds> waited;  // for its start, as it really did
  std::optional<Time> deadline;
  std::optional<Seconds> resumable;  // the most work that an unannounced loss can cost it
};

struct History {
  std::vector<PastJob> jobs;  // in order of submission
  std::int64_t without_gpus = 0;
  std::int64_t never_started = 0;
  std::optional<Time> start;                // from which its traces count seconds, if it has any
  std::optional<billing::Interval> period;  // for which sacct was asked
};

// Each file is sacct's output in any form that sbill reads, or a trace. A sacct record that cannot
// be read is left out and reported in `problems`.
Result<History> read_history(std::vector<InputFile> files, billing::SacctOptions options,
                             billing::Problems& problems);

// Its own, raised to its run time, or else the smallest of a few usual ones that covers that.
Seconds time_limit_of(const PastJob& job);
// "1h, 4h, 1d, 6d, 30d"
std::string usual_time_limits();

}  // namespace capacity::model
