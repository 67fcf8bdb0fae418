#pragma once

#include "capacity/placement.h"
#include "tests/unit/placement/site.h"

namespace capacity::test {

using ::testing::HasSubstr;
using Sharing = JobRequest::Sharing;

inline constexpr GpuCount kOneA100{1, "a100"};
inline constexpr GpuCount kAllA100{8, "a100"};

inline JobOptions with(const std::string& words) {
  return read_job_options("capacity: " + words, {}).value();
}

// The quote, the refusal, or "untouched".
inline std::string outcome(const Config& config, const JobRequest& job,
                           PartitionTest slurm_has = has_every_partition) {
  const auto placed = place(config, job, slurm_has);
  if (!placed) return "refused: " + placed.error().text;
  return *placed ? (*placed)->quote : "untouched";
}

inline Placement placed(const JobRequest& job) { return place(parse(), job).value().value(); }

struct Case {
  const char* why;
  JobRequest job;
  const char* start;  // of its outcome
};

inline void check(const std::vector<Case>& cases, const Config& config = parse()) {
  for (const auto& c : cases) {
    EXPECT_THAT(outcome(config, c.job), ::testing::StartsWith(c.start)) << c.why;
  }
}

}  // namespace capacity::test
