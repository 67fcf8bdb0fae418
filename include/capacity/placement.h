#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "capacity/config.h"
#include "capacity/job_options.h"
#include "capacity/tag.h"

// From what a job asks for to its pool, mode, sources and quote.
namespace capacity {

// The GPU entries of one of Slurm's TRES lists, in any release's spelling.
struct GpuCount {
  std::int64_t count = 0;
  std::string_view type;     // points into the list; empty if untyped
  bool mixed_types = false;  // no one machine can serve it
};
GpuCount read_gpus(std::string_view tres);

// "0-15:2,20%4" has 9. No list, or one that Slurm will refuse, has 1.
std::int64_t count_array_tasks(std::string_view indexes);

// A job as submitted, before Slurm applies defaults. A count of 0 means that it was not given.
struct JobRequest {
  enum class Sharing { kAllowed, kOwnJobsOnly, kNone };

  JobOptions options;
  std::string_view partitions;  // comma-separated
  std::string_view account;
  std::optional<Seconds> time_limit;
  bool unlimited_time = false;
  Seconds least_time{};   // --time-min
  Time earliest_start{};  // now, or --begin

  GpuCount gpus_per_job;
  GpuCount gpus_per_node;
  GpuCount gpus_per_socket;
  GpuCount gpus_per_task;
  std::int64_t min_nodes = 0;
  std::int64_t max_nodes = 0;
  std::int64_t sockets_per_node = 0;
  std::int64_t tasks = 0;
  std::int64_t tasks_per_node = 0;
  std::int64_t tasks_per_gpu = 0;
  std::int64_t cpus_per_node = 0;
  std::int64_t cpus_per_task = 0;
  std::int64_t cpus_per_gpu = 0;
  std::int64_t mb_per_node = 0;
  std::int64_t mb_per_cpu = 0;
  std::int64_t mb_per_gpu = 0;
  bool all_memory = false;  // --mem=0
  bool overcommit = false;
  Sharing sharing = Sharing::kAllowed;

  std::int64_t array_tasks = 1;
  bool interactive = false;      // srun or salloc
  bool names_nodes = false;      // by --nodelist, --constraint or --reservation
  bool recurs = false;           // from scrontab
  bool later_component = false;  // of a heterogeneous job, so its options may be another's
};

// What job_submit changes in a job.
struct Placement {
  std::string partitions;
  Seconds time_limit{};
  int machines = 0;        // the most that the job can get
  int tasks_per_node = 0;  // 0 leaves the job's tasks as they are
  std::optional<Tag> tag;  // none on the site's own nodes
  std::string quote;       // one line for the user
};

// None for a job that is not ours. A refusal says what would work.
Result<std::optional<Placement>> place(const Config& config, const JobRequest& job);

}  // namespace capacity
