#pragma once

#include "capacity/config.h"
#include "capacity/tag.h"
#include "replay/history.h"
#include "replay/site.h"

// A history's jobs as job_submit places them.
namespace capacity::model {

struct PlacedJob {
  const PastJob* past = nullptr;
  const Pool* pool = nullptr;  // the first that it may run in; null if it stays on the site
  std::string gpu;             // the type that it asks of the pools; empty for any
  Tag tag;
  Seconds limit{};
  int machines = 0;
  Share share;                     // with Slurm's defaults for what it did not ask for
  std::optional<SiteAsk> on_site;  // if it is submitted to the site's own nodes
};

// A job that was not run.
struct Refusal {
  const PastJob* past = nullptr;
  std::string reason;
};

struct Workload {
  std::vector<PlacedJob> jobs;  // in order of submission
  std::vector<Refusal> refusals;
  std::vector<Refusal> grounded;  // these run on the site's nodes, since no pool would take them
  std::vector<SiteNodes> site;
};

// The job is sent to the cloud pools, whatever partition it had.
Result<PlacedJob> place_past_job(const Config& config, const PastJob& job, const std::string& gpu);
// The partition of the [burst] table that a job goes by, or else kSitePartition. One that ran in a
// pool, or whose partition is not known, goes by the first table.
std::string_view home_partition(const Config& config, const PastJob& job);
// Jobs are submitted to the site's own nodes if those suit them, and otherwise to the pools.
Workload place_history(const Config& config, const History& history, const Site& site = {});

}  // namespace capacity::model
