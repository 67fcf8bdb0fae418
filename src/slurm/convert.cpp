#include "slurm/convert.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "capacity/text.h"

namespace capacity {
namespace {

// As long as Slurm itself lets a job with no limit run.
constexpr Seconds kUnlimited = 365 * kDay;

// How slurmctld's own reasons for draining a node begin.
constexpr std::array kLaunchFaults{"Prolog error", "Job env setup error",
                                   "batch job complete failure"};
constexpr std::array kOtherFaults{"Low socket",
                                  "Low CPUs",
                                  "Low RealMemory",
                                  "Low TmpDisk",
                                  "gres/",
                                  "Kill task failed",
                                  "Prolog/Epilog failure",
                                  "Epilog error",
                                  "Duplicate jobid",
                                  "SlurmdSpoolDir is full"};

template <class Starts>
bool starts_with_any(const std::string& reason, const Starts& starts) {
  return std::ranges::any_of(starts, [&](const char* start) { return reason.starts_with(start); });
}

std::vector<std::string> expand_nodes(const char* list) {
  std::vector<std::string> names;
  if (list == nullptr || *list == '\0') return names;
  auto hosts = slurm_hostlist_create(list);
  if (hosts == nullptr) return names;
  while (char* name = slurm_hostlist_shift(hosts)) {
    names.emplace_back(name);
    std::free(name);
  }
  slurm_hostlist_destroy(hosts);
  return names;
}

Job::State state_of(const slurm_job_info_t& info) {
  const auto base = info.job_state & JOB_STATE_BASE;
  if (base == JOB_PENDING) return Job::State::kPending;
  if (base != JOB_RUNNING && base != JOB_SUSPENDED) return Job::State::kEnded;
  return (info.job_state & JOB_CONFIGURING) != 0 ? Job::State::kWaiting : Job::State::kRunning;
}

void name_job(Job& job, const slurm_job_info_t& info) {
  job.family = job.id;
  job.label = std::to_string(info.job_id);
  if (info.het_job_id != 0 && info.het_job_id != NO_VAL) {
    job.family = {info.het_job_id};
    job.heterogeneous = true;
    job.label = fmt::format("{}+{}", info.het_job_id, info.het_job_offset);
  } else if (info.array_task_str != nullptr) {
    job.family = {info.array_job_id};
    job.in_array = true;
    job.label = fmt::format("{}_[{}]", info.array_job_id, info.array_task_str);
  } else if (info.array_task_id != NO_VAL) {
    job.family = {info.array_job_id};
    job.in_array = true;
    job.label = fmt::format("{}_{}", info.array_job_id, info.array_task_id);
  }
}

// Slurm's own names for states and reasons are not in its public headers.
std::string slurm_state_of(const slurm_job_info_t& info) {
  constexpr std::array kNames{"PENDING",   "RUNNING",   "SUSPENDED", "COMPLETED",
                              "CANCELLED", "FAILED",    "TIMEOUT",   "NODE_FAIL",
                              "PREEMPTED", "BOOT_FAIL", "DEADLINE",  "OUT_OF_MEMORY"};
  static_assert(JOB_FAILED == 5 && JOB_OOM == 11);
  const auto base = info.job_state & JOB_STATE_BASE;
  if (base == JOB_PENDING && (info.job_state & JOB_COMPLETING) != 0) return "COMPLETING";
  return base < kNames.size() ? kNames.at(base) : "";
}

// In "cpu=8,mem=64G", "cpu=" has 8 and "mem=" has 65536, which is in megabytes.
std::int64_t tres_amount(std::string_view tres, std::string_view key) {
  for (const auto entry : split(tres, ',')) {
    if (!entry.starts_with(key)) continue;
    char* unit = nullptr;
    const std::string amount(entry.substr(key.size()));
    const double number = std::strtod(amount.c_str(), &unit);
    const auto power = std::string_view("MGTP").find(*unit);
    return std::llround(
        std::ldexp(number, power == std::string_view::npos ? 0 : 10 * static_cast<int>(power)));
  }
  return 0;
}

std::string pending_reason(const slurm_job_info_t& info) {
  if (info.priority == 0) return "until it is released";
  if (info.state_desc != nullptr) return one_line(info.state_desc);
  switch (info.state_reason) {
    case WAIT_NO_REASON: return "not yet considered";
    case WAIT_PRIORITY: return "other jobs come first";
    case WAIT_RESOURCES: return "no node is free";
    case WAIT_DEPENDENCY: return "a dependency is not met";
    case WAIT_CLEANING: return "its last run is being cleared away";
    case WAIT_TIME: return "its begin time has not come";
    default: return "squeue gives the reason";
  }
}

Node::Power power_of(std::uint32_t state, bool busy) {
  if ((state & NODE_STATE_POWERING_DOWN) != 0) return Node::Power::kPoweringDown;
  if ((state & NODE_STATE_POWERED_DOWN) != 0) {
    const bool allocated = busy && (state & NODE_STATE_COMPLETING) == 0;
    const bool wanted = allocated || (state & (NODE_STATE_POWER_UP | NODE_STATE_POWERING_UP)) != 0;
    return wanted ? Node::Power::kWaking : Node::Power::kOff;
  }
  if ((state & NODE_STATE_POWERING_UP) != 0) return Node::Power::kPoweringUp;
  // A forced power-down clears POWERING_UP a moment before it sets POWERING_DOWN.
  const bool forced = (state & NODE_STATE_POWER_DOWN) != 0 && (state & NODE_STATE_NO_RESPOND) != 0;
  return forced && !busy ? Node::Power::kPoweringDown : Node::Power::kUp;
}

Node::Drain drain_of(std::uint32_t state, const std::string& reason, bool down) {
  if ((state & NODE_STATE_INVALID_REG) != 0) return Node::Drain::kFault;
  if ((state & (NODE_STATE_DRAIN | NODE_STATE_FAIL)) == 0) return Node::Drain::kNone;
  // Renewing a power-up clears the reason of our own drain, and setting DOWN replaces it.
  if (reason == "POWER_DOWN_ASAP" || reason.empty() || down) return Node::Drain::kAsap;
  // A late reply from the node takes it out of DOWN, and leaves our reason on our drain.
  if (reason.starts_with(kMachineGone)) return Node::Drain::kAsap;
  if (reason.starts_with(kSeenIdle)) return Node::Drain::kIdle;
  const bool fault =
      starts_with_any(reason, kLaunchFaults) || starts_with_any(reason, kOtherFaults);
  return fault ? Node::Drain::kFault : Node::Drain::kAdmin;
}

}  // namespace

int gpus_allocated(const slurm_job_info_t& job) {
  constexpr std::string_view kUntyped = "gres/gpu=";
  std::int64_t typed = 0;
  for (const auto entry : split(job.tres_alloc_str == nullptr ? "" : job.tres_alloc_str, ',')) {
    const auto count = parse_count(entry.substr(entry.find('=') + 1)).value_or(0);
    if (entry.starts_with(kUntyped)) return static_cast<int>(count);
    if (entry.starts_with("gres/gpu:")) typed += count;
  }
  return static_cast<int>(typed);
}

Job convert_job(const slurm_job_info_t& info) {
  Job job{.id = {info.job_id},
          .submit = from_epoch(info.submit_time),
          .restarts = info.restart_cnt,
          .uid = {info.user_id},
          .account = text_of(info.account),
          .qos = text_of(info.qos),
          .partition = text_of(info.partition),
          .state = state_of(info),
          .slurm_state = slurm_state_of(info),
          .held = info.priority == 0,
          .held_by_admin = info.priority == 0 && info.state_reason == WAIT_HELD,
          .was_suspended = info.suspend_time != 0,
          .resized = info.resize_time != 0 && info.resize_time >= info.start_time
                         ? std::optional(from_epoch(info.resize_time))
                         : std::nullopt,
          .requeueable = info.batch_flag != 0 && info.requeue != 0,
          .cron = (info.bitflags & CRON_JOB) != 0,
          .trial = text_of(info.name) == "capacity-check",
          .interactive = info.batch_flag == 0,
          .priority = info.priority,
          .limit = info.time_limit >= NO_VAL ? kUnlimited : std::chrono::minutes(info.time_limit),
          .least_time = std::chrono::minutes(info.time_min >= NO_VAL ? 0 : info.time_min),
          .begin = from_epoch(info.eligible_time),
          .start = from_epoch(info.start_time),
          .end = from_epoch(info.end_time),
          .node_count = std::max(static_cast<int>(info.num_nodes), 1),
          .admin_comment = text_of(info.admin_comment)};
  if (info.deadline != 0 && info.deadline != NO_VAL) job.deadline = from_epoch(info.deadline);
  name_job(job, info);
  if (job.state == Job::State::kPending) {
    constexpr std::array<std::uint32_t, 4> kForNodes{WAIT_NO_REASON, WAIT_PRIORITY, WAIT_RESOURCES,
                                                     WAIT_NODE_NOT_AVAIL};
    job.slurm_reason = pending_reason(info);
    job.runnable = !job.held && contains(kForNodes, info.state_reason);
    job.launch_failed = job.held && text_of(info.state_desc).starts_with("launch failed");
    job.too_wide = info.state_reason == WAIT_PART_NODE_LIMIT;
    const auto asked = text_of(info.tres_req_str);
    job.asked = {job.node_count, tres_amount(asked, "gres/gpu="), tres_amount(asked, "cpu="),
                 tres_amount(asked, "mem=")};
  } else {
    job.gpus = gpus_allocated(info);
    job.tres = text_of(info.tres_alloc_str);
    job.cpus = tres_amount(job.tres, "cpu=");
    job.memory_mb = tres_amount(job.tres, "mem=");
    job.nodes = expand_nodes(info.nodes);
  }
  return job;
}

Node convert_node(const node_info_t& info) {
  const auto base = info.node_state & NODE_STATE_BASE;
  Node node{.closing = (info.node_state & NODE_STATE_POWER_DOWN) != 0,
            .down = base == NODE_STATE_DOWN,
            .busy = base == NODE_STATE_ALLOCATED || base == NODE_STATE_MIXED ||
                    (info.node_state & NODE_STATE_COMPLETING) != 0,
            .last_busy = from_epoch(info.last_busy),
            .reason = text_of(info.reason),
            .address = text_of(info.node_addr)};
  node.power = power_of(info.node_state, node.busy);
  node.drain = drain_of(info.node_state, node.reason, node.down);
  // Newer releases put it after the reason that was there.
  node.timed_out = node.down && node.reason.find("ResumeTimeout reached") != std::string::npos;
  if (!node.reason.empty() && node.reason != "POWER_DOWN_ASAP" &&
      !node.reason.starts_with("capacity: ")) {
    node.taken_out = from_epoch(info.reason_time);
    node.launch_failed = starts_with_any(node.reason, kLaunchFaults);
  }
  node.unblocking = node.down && node.reason.starts_with(kUnblocking);
  return node;
}

Reservation convert_reservation(const reserve_info_t& info) {
  Reservation reservation{.name = text_of(info.name),
                          .nodes = expand_nodes(info.node_list),
                          .start = from_epoch(info.start_time),
                          .end = from_epoch(info.end_time)};
  for (const auto account : split(info.accounts == nullptr ? "" : info.accounts, ',')) {
    reservation.accounts.emplace_back(account);
  }
  std::ranges::sort(reservation.nodes);
  std::ranges::sort(reservation.accounts);
  return reservation;
}

}  // namespace capacity
