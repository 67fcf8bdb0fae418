#pragma once

#include <cstdint>
#include <optional>
#include <set>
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
// Whether a --gres list has anything else, such as a shard or a local disk.
bool has_other_gres(std::string_view tres);

// "0-15:2,20%4" has 9. No list, or one that Slurm will refuse, has 1.
std::int64_t count_array_tasks(std::string_view indexes);

// A job as submitted, before Slurm applies defaults. A count of 0 means that it was not given.
struct JobRequest {
  enum class Sharing { kAllowed, kOwnJobsOnly, kNone };

  JobOptions options;
  JobOptions defaults;          // from CAPACITY_OPTIONS
  std::string_view partitions;  // comma-separated
  std::string_view default_partition;
  // The features that any of the site's own nodes has. Null if they are not known.
  const std::set<std::string>* site_features = nullptr;
  std::string_view account;
  std::string_view qos;  // comma-separated
  std::string_view cluster;
  bool has_defaults = false;  // Slurm has given it an account and a QOS, if it is to have any
  std::optional<Seconds> time_limit;
  bool unlimited_time = false;
  Seconds least_time{};   // --time-min
  Time earliest_start{};  // now, or --begin
  std::optional<Time> deadline;
  std::optional<Signal> signal;

  GpuCount gpus_per_job;
  GpuCount gpus_per_node;
  GpuCount gpus_per_socket;
  GpuCount gpus_per_task;
  std::int64_t min_nodes = 0;
  std::int64_t max_nodes = 0;
  std::int64_t sockets_per_node = 0;
  std::int64_t cores_per_socket = 0;
  std::int64_t threads_per_core = 0;
  std::int64_t tasks = 0;
  std::int64_t tasks_per_node = 0;
  std::int64_t tasks_per_socket = 0;
  std::int64_t tasks_per_core = 0;
  std::int64_t tasks_per_gpu = 0;
  std::int64_t cpus_per_node = 0;
  std::int64_t cpus_per_task = 0;
  std::int64_t cpus_per_gpu = 0;
  std::int64_t mb_per_node = 0;
  std::int64_t mb_per_cpu = 0;
  std::int64_t mb_per_gpu = 0;
  bool all_memory = false;  // --mem=0
  bool overcommit = false;
  bool vain_overcommit = false;  // asked for, but this Slurm release would not honour it
  bool spread = false;           // --spread-job
  bool fewest_nodes = false;     // --use-min-nodes
  Sharing sharing = Sharing::kAllowed;

  std::string_view required_nodes;  // --nodelist
  std::string_view excluded_nodes;
  std::string_view features;  // --constraint
  std::string_view reservation;
  bool needs_disk = false;  // --tmp
  bool other_gres = false;  // it asks for a GRES that is no GPU

  std::int64_t array_tasks = 1;
  bool interactive = false;  // srun or salloc
  bool recurs = false;       // from scrontab
  bool no_requeue = false;
  bool site_never_requeues = false;  // JobRequeue=0, and the job has no --requeue
  bool heterogeneous = false;
  bool later_component = false;  // of a heterogeneous job, so its options may be another's
};

// What job_submit changes in a job's request, so that Slurm allocates what was quoted.
struct Amendments {
  using Memory = Layout::Memory;

  int min_nodes = 0;  // 0 leaves a count as it is
  int max_nodes = 0;
  bool fewest_nodes = false;
  int tasks = 0;
  int tasks_per_node = 0;
  int cpus_per_task = 0;
  int cpus_per_node = 0;
  bool drops_spread = false;
  bool drops_overcommit = false;
  bool drops_cpus_per_gpu = false;
  bool drops_tasks_per_core = false;
  bool drops_tasks_per_gpu = false;
  Memory memory = Memory::kAsAsked;
  std::int64_t memory_mb = 0;  // 0 for a node is all that it has
  Seconds least_time{};

  bool operator==(const Amendments&) const = default;
};

struct Placement {
  std::string partitions;
  Seconds time_limit{};  // 0 leaves it to Slurm
  int machines = 0;      // the most that the job can get
  Amendments amendments;
  std::optional<Tag> tag;  // none on the site's own nodes
  std::string quote;       // one line for the user
  std::string caution;     // a second line, if there is need
};

// What keeps a job from running. Slurm has an error of its own for each but the first.
enum class Obstacle {
  kTerms,
  kShape,
  kNodeCount,
  kNodeList,
  kTimeLimit,
  kLeastTime,
  kPartition,
  kAccount
};

struct JobRefusal {
  JobRefusal(std::string words, Obstacle obstacle = Obstacle::kTerms)
      : text(std::move(words)), cause(obstacle) {}

  std::string text;  // says what would work
  Obstacle cause;
};

template <class T = void>
using Refusable = tl::expected<T, JobRefusal>;

template <class... Args>
tl::unexpected<JobRefusal> refuse(Obstacle cause, fmt::format_string<Args...> format,
                                  Args&&... args) {
  return tl::unexpected(JobRefusal(fmt::format(format, std::forward<Args>(args)...), cause));
}

// Whether Slurm has a partition. A pool is in the config before it is in slurm.conf.
using PartitionTest = bool (*)(const std::string& name);
inline bool has_every_partition(const std::string& /*name*/) { return true; }

// None for a job that is not ours.
Refusable<std::optional<Placement>> place(const Config& config, const JobRequest& job,
                                          PartitionTest slurm_has = has_every_partition);

}  // namespace capacity
