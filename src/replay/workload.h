#pragma once

#include "capacity/config.h"
#include "capacity/tag.h"
#include "replay/history.h"
#include "replay/site_partition.h"

// A history's jobs as job_submit places them.
namespace capacity::model {

struct PlacedJob {
  const PastJob* past = nullptr;
  const Pool* pool = nullptr;
  Tag tag;
  Seconds limit{};
  int machines = 0;
  Share share;  // with Slurm's defaults for what it did not ask for
};

// A job that was not run.
struct Refusal {
  const PastJob* past = nullptr;
  std::string reason;
};

struct Workload {
  std::vector<PlacedJob> jobs;  // in order of submission
  std::vector<Refusal> refusals;
};

// Every job is sent to the cloud pools, whatever partition it had.
Result<PlacedJob> place_past_job(const Config& config, const PastJob& job);
Workload place_history(const Config& config, const History& history);

}  // namespace capacity::model
