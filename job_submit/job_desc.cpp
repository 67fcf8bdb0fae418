#include "job_submit/job_desc.h"

#include <algorithm>
#include <span>

namespace capacity {
namespace {

std::string_view text_of(const char* text) { return text == nullptr ? "" : text; }

// Slurm marks a number as unset or infinite with the two largest values of its type.
template <class Number>
std::int64_t count_of(Number value) {
  return value >= static_cast<Number>(NO_VAL64) ? 0 : static_cast<std::int64_t>(value);
}

std::span<char*> spank_environment(const job_desc_msg_t& job) {
  return {job.spank_job_env, job.spank_job_env == nullptr ? 0 : job.spank_job_env_size};
}

void free_text(char*& text) { slurm_xfree(reinterpret_cast<void**>(&text)); }

void replace_text(char*& field, const std::string& text) {
  free_text(field);
  field = slurm_xstrdup(text.c_str());
}

void add_variable(job_desc_msg_t& job, const std::string& entry) {
  const auto size = static_cast<std::uint32_t>(spank_environment(job).size());
  slurm_xrecalloc(reinterpret_cast<void**>(&job.spank_job_env), size + 2, sizeof(char*), true,
                  false, __FILE__, __LINE__, "add_variable");
  job.spank_job_env[size] = slurm_xstrdup(entry.c_str());
  job.spank_job_env_size = size + 1;
}

void read_memory(const job_desc_msg_t& job, JobRequest& request) {
  request.mb_per_gpu = read_gpus(text_of(job.mem_per_tres)).count;
  if (job.pn_min_memory == NO_VAL64) return;
  const auto mb = static_cast<std::int64_t>(job.pn_min_memory & ~MEM_PER_CPU);
  ((job.pn_min_memory & MEM_PER_CPU) != 0 ? request.mb_per_cpu : request.mb_per_node) = mb;
  request.all_memory = mb == 0;
}

JobRequest::Sharing sharing_of(const job_desc_msg_t& job) {
  if (job.shared == JOB_SHARED_USER) return JobRequest::Sharing::kOwnJobsOnly;
  // Each other kind of --exclusive keeps jobs off the machine, and so does --core-spec.
  const bool shares =
      (job.shared == NO_VAL16 || job.shared == JOB_SHARED_OK) && job.core_spec == NO_VAL16;
  return shares ? JobRequest::Sharing::kAllowed : JobRequest::Sharing::kNone;
}

// In spite of --overcommit, Slurm 24.11 gives each task of --gpus-per-task a node, and 26.05 gives
// each task its --cpus-per-task.
bool honours_overcommit(const job_desc_msg_t& job) {
  constexpr auto kRelease = SLURM_VERSION_MAJOR(SLURM_VERSION_NUMBER);
  return (kRelease < 24 || read_gpus(text_of(job.tres_per_task)).count == 0) &&
         (kRelease < 26 || count_of(job.cpus_per_task) <= 1);
}

void amend(job_desc_msg_t& job, const Amendments& amendments) {
  if (amendments.min_nodes > 0) job.min_nodes = amendments.min_nodes;
  if (amendments.max_nodes > 0) job.max_nodes = amendments.max_nodes;
  if (amendments.fewest_nodes) job.bitflags |= USE_MIN_NODES;
  if (amendments.drops_spread) job.bitflags &= ~SPREAD_JOB;
  if (amendments.drops_overcommit) job.overcommit = 0;
  if (amendments.tasks_per_node > 0) job.ntasks_per_node = amendments.tasks_per_node;
  if (amendments.cpus_per_task > 0) job.cpus_per_task = amendments.cpus_per_task;
  if (amendments.tasks > 0) {
    job.num_tasks = amendments.tasks;
    job.bitflags |= JOB_NTASKS_SET;
  }
  // The client has worked this out from the old counts.
  if (amendments.tasks > 0 || amendments.cpus_per_task > 1 || amendments.drops_cpus_per_gpu ||
      amendments.drops_overcommit) {
    const auto tasks = count_of(job.overcommit) == 0 ? count_of(job.num_tasks) : 0;
    job.min_cpus =
        tasks == 0 ? NO_VAL : tasks * std::max<std::int64_t>(count_of(job.cpus_per_task), 1);
  }
  if (amendments.drops_tasks_per_core) job.ntasks_per_core = NO_VAL16;
  if (amendments.cpus_per_node > 0) job.pn_min_cpus = amendments.cpus_per_node;
  if (amendments.drops_tasks_per_gpu) job.ntasks_per_tres = NO_VAL16;
  if (amendments.drops_cpus_per_gpu) free_text(job.cpus_per_tres);
  if (amendments.memory != Amendments::Memory::kAsAsked) {
    free_text(job.mem_per_tres);
    job.pn_min_memory = amendments.memory_mb;
    if (amendments.memory == Amendments::Memory::kPerCpu) job.pn_min_memory |= MEM_PER_CPU;
  }
  if (amendments.least_time > 0s) job.time_min = amendments.least_time / 1min;
}

}  // namespace

Refusable<JobRequest> read_request(const job_desc_msg_t& job, Time now) {
  std::vector<std::string_view> environment;
  for (const char* entry : spank_environment(job)) environment.push_back(text_of(entry));
  auto options = read_job_options(text_of(job.comment), environment);
  if (!options) return tl::unexpected(options.error());

  auto defaults = read_default_options(environment);
  if (!defaults) return tl::unexpected(defaults.error());

  JobRequest request{
      .options = std::move(*options),
      .defaults = std::move(*defaults),
      .partitions = text_of(job.partition),
      .default_partition = &default_part_name == nullptr ? "" : text_of(default_part_name),
      .account = text_of(job.account),
      .qos = text_of(job.qos),
      .cluster = &slurm_conf == nullptr ? "" : text_of(slurm_conf.cluster_name),
      .unlimited_time = job.time_limit == INFINITE || job.time_limit == 0,
      .least_time = count_of(job.time_min) * 1min,
      .earliest_start = std::clamp(Time(Seconds(job.begin_time)), now, now + kLongestDuration),
      .gpus_per_job = read_gpus(text_of(job.tres_per_job)),
      .gpus_per_node = read_gpus(text_of(job.tres_per_node)),
      .gpus_per_socket = read_gpus(text_of(job.tres_per_socket)),
      .gpus_per_task = read_gpus(text_of(job.tres_per_task)),
      .min_nodes = count_of(job.min_nodes),
      .max_nodes = count_of(job.max_nodes),
      .sockets_per_node = count_of(job.sockets_per_node),
      .cores_per_socket = count_of(job.cores_per_socket),
      .threads_per_core = count_of(job.threads_per_core),
      .tasks = count_of(job.num_tasks),
      .tasks_per_node = count_of(job.ntasks_per_node),
      .tasks_per_socket = count_of(job.ntasks_per_socket),
      .tasks_per_core = count_of(job.ntasks_per_core),
      .tasks_per_gpu = count_of(job.ntasks_per_tres),
      .cpus_per_node = count_of(job.pn_min_cpus),
      .cpus_per_task = count_of(job.cpus_per_task),
      .cpus_per_gpu = read_gpus(text_of(job.cpus_per_tres)).count,
      .overcommit = count_of(job.overcommit) > 0 && honours_overcommit(job),
      .vain_overcommit = count_of(job.overcommit) > 0 && !honours_overcommit(job),
      .spread = (job.bitflags & SPREAD_JOB) != 0,
      .fewest_nodes = (job.bitflags & USE_MIN_NODES) != 0,
      .sharing = sharing_of(job),
      .required_nodes = text_of(job.req_nodes),
      .excluded_nodes = text_of(job.exc_nodes),
      .features = text_of(job.features),
      .reservation = text_of(job.reservation),
      .needs_disk = count_of(job.pn_min_tmp_disk) > 0,
      .other_gres = has_other_gres(text_of(job.tres_per_node)),
      .array_tasks = count_array_tasks(text_of(job.array_inx)),
      .interactive = job.script == nullptr,
      .recurs = (job.bitflags & CRON_JOB) != 0,
      .no_requeue = job.requeue == 0,
      .site_never_requeues =
          job.requeue == NO_VAL16 && &slurm_conf != nullptr && slurm_conf.job_requeue == 0,
      .heterogeneous = job.het_job_offset != NO_VAL,
      .later_component = count_of(job.het_job_offset) > 0};
  if (count_of(job.time_limit) > 0) request.time_limit = count_of(job.time_limit) * 1min;
  if (job.deadline > 0 && job.deadline != NO_VAL) {
    request.deadline = std::min(Time(Seconds(job.deadline)), now + 2 * kLongestDuration);
  }
  if (count_of(job.warn_signal) > 0) {
    request.signal =
        Signal{job.warn_signal, Seconds(job.warn_time), (job.warn_flags & KILL_JOB_BATCH) != 0};
  }
  read_memory(job, request);
  return request;
}

void apply_placement(const Placement& placement, job_desc_msg_t& job) {
  replace_text(job.partition, placement.partitions);
  if (placement.time_limit > 0s) job.time_limit = placement.time_limit / 1min;
  amend(job, placement.amendments);
  if (!placement.tag) return;
  if (placement.tag->resumable) {
    job.requeue = 1;
    job.deadline = 0;  // The tag has it.
    // Otherwise each slice would wipe the output of those before it.
    if (job.open_mode == 0) job.open_mode = OPEN_MODE_APPEND;
  }
  replace_text(job.admin_comment, with_tag(text_of(job.admin_comment), *placement.tag));
  add_variable(job, fmt::format("{}={}", kTagVariable, format_tag(*placement.tag)));
  if (job.script == nullptr && job.other_port != 0 && job.alloc_node != nullptr) {
    add_variable(job, fmt::format("{}={} {}", kClientVariable, job.alloc_node, job.other_port));
  }
}

void remove_our_variables(job_desc_msg_t& job) {
  std::uint32_t kept = 0;
  for (char*& slot : spank_environment(job)) {
    const auto entry = text_of(slot);
    const auto name = entry.substr(0, entry.find('='));
    if (name == kTagVariable || name == kClientVariable) {
      free_text(slot);
    } else {
      std::swap(job.spank_job_env[kept++], slot);
    }
  }
  job.spank_job_env_size = kept;
}

int error_code_of(const JobRefusal& refusal) {
  switch (refusal.cause) {
    case Obstacle::kShape: return ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE;
    case Obstacle::kNodeCount: return ESLURM_INVALID_NODE_COUNT;
    case Obstacle::kNodeList: return ESLURM_REQUESTED_NODES_NOT_IN_PARTITION;
    case Obstacle::kTimeLimit: return ESLURM_INVALID_TIME_LIMIT;
    case Obstacle::kLeastTime: return ESLURM_INVALID_TIME_MIN_LIMIT;
    case Obstacle::kPartition: return ESLURM_INVALID_PARTITION_NAME;
    case Obstacle::kAccount: return ESLURM_INVALID_ACCOUNT;
    case Obstacle::kTerms: break;
  }
  return ESLURM_NOT_SUPPORTED;
}

void tell_user(char** message, const std::string& line) {
  if (message == nullptr) return;
  const auto earlier = text_of(*message);
  replace_text(*message,
               fmt::format("{}{}capacity: {}", earlier, earlier.empty() ? "" : "\n", line));
}

}  // namespace capacity
