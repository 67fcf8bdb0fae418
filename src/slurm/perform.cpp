#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <unistd.h>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "capacity/tag.h"
#include "capacity/text.h"
#include "slurm/convert.h"
#include "slurm/slurm_client.h"

namespace capacity {
namespace {

// libslurm takes `char*` for strings that it only reads.
char* borrowed(const std::string& text) { return const_cast<char*>(text.c_str()); }

int change_node(const std::string& node, std::uint32_t state, const std::string& text = "") {
  update_node_msg_t update;
  slurm_init_update_node_msg(&update);
  update.node_names = borrowed(node);
  update.node_state = state;
  if (state == NO_VAL) update.node_addr = borrowed(text);
  if (state == NODE_STATE_DRAIN || state == NODE_STATE_DOWN) update.reason = borrowed(text);
  return slurm_update_node(&update);
}

int call_slurm(const SetAddress& action) {
  return change_node(action.node, NO_VAL, action.address);
}

std::uint32_t state_flags(SetNodeState::To to) {
  using enum SetNodeState::To;
  switch (to) {
    case kPowerUp: return NODE_STATE_POWER_UP;
    case kClosed: return NODE_STATE_POWER_DOWN;
    case kPowerDownAsap: return NODE_STATE_POWER_DOWN | NODE_STATE_POWER_DRAIN;
    case kPowerDownForce: return NODE_STATE_POWER_DOWN | NODE_STATE_POWERED_DOWN;
    case kIdle: return NODE_STATE_IDLE;
    case kDown: return NODE_STATE_DOWN;
    case kResume: return NODE_RESUME;
    case kDrain: return NODE_STATE_DRAIN;
    case kUndrain: break;
  }
  return NODE_STATE_UNDRAIN;
}

int call_slurm(const SetNodeState& action) {
  const auto& [node, to, reason] = action;
  if (to == SetNodeState::To::kPowerDownForce && !reason.empty() &&
      change_node(node, NODE_STATE_DOWN, reason) != SLURM_SUCCESS)
    return SLURM_ERROR;
  const int status = change_node(node, state_flags(to), reason);
  // A job has got the node meanwhile, which the next pass will see.
  const bool may_be_late = to == SetNodeState::To::kIdle || to == SetNodeState::To::kUndrain;
  return may_be_late && errno == ESLURM_INVALID_NODE_STATE ? SLURM_SUCCESS : status;
}

// Only the numeric id leaves an array's or heterogeneous job's other members alone.
job_desc_msg_t update_of(JobId job) {
  job_desc_msg_t update;
  slurm_init_job_desc_msg(&update);
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
  update.step_id.job_id = job.value;
#else
  update.job_id = job.value;
#endif
  return update;
}

// If there is none, errno says why.
std::optional<Job> load_job(JobId id) {
  job_info_msg_t* loaded = nullptr;
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
  if (slurm_load_job(&loaded, update_of(id).step_id, SHOW_ALL) != SLURM_SUCCESS)
    return std::nullopt;
#else
  if (slurm_load_job(&loaded, id.value, SHOW_ALL) != SLURM_SUCCESS) return std::nullopt;
#endif
  std::optional<Job> job;
  for (std::uint32_t i = 0; i < loaded->record_count; ++i) {
    if (loaded->job_array[i].job_id == id.value) job = convert_job(loaded->job_array[i]);
  }
  slurm_free_job_info_msg(loaded);
  errno = ESLURM_ALREADY_DONE;
  return job;
}

int put_comment(const Job& job, const std::string& comment) {
  if (comment == job.admin_comment) return SLURM_SUCCESS;
  auto update = update_of(job.id);
  update.admin_comment = borrowed(comment);
  return slurm_update_job(&update);
}

// Other tools write to AdminComment too, so it is read again at the last moment.
int call_slurm(const SetNote& action) {
  const auto job = load_job(action.job);
  return job ? put_comment(*job, with_note(job->admin_comment, action.note)) : SLURM_ERROR;
}

int call_slurm(const SetWorkLeft& action) {
  const auto job = load_job(action.job);
  if (!job) return SLURM_ERROR;
  auto tag = find_tag(job->admin_comment).value_or(action.tag);
  tag.left = action.tag.left;
  return put_comment(*job, with_tag(job->admin_comment, tag));
}

int call_slurm(const SetTag& action) {
  const auto job = load_job(action.job);
  return job ? put_comment(*job, with_tag(job->admin_comment, action.tag)) : SLURM_ERROR;
}

int call_slurm(const Relocate& action) {
  const Layout& layout = action.layout;
  auto update = update_of(action.job);
  update.partition = borrowed(action.partitions);
  if (layout.min_nodes > 0) update.min_nodes = layout.min_nodes;
  if (layout.max_nodes > 0) update.max_nodes = layout.max_nodes;
  if (layout.cpus_per_task > 0) update.cpus_per_task = layout.cpus_per_task;
  if (layout.cpus_per_node > 0) update.pn_min_cpus = layout.cpus_per_node;
  if (layout.cpus > 0) update.min_cpus = layout.cpus;
  if (layout.memory != Layout::Memory::kAsAsked) update.pn_min_memory = layout.memory_mb;
  if (layout.memory == Layout::Memory::kPerCpu) update.pn_min_memory |= MEM_PER_CPU;
  if (action.shares) update.shared = JOB_SHARED_OK;
  const int status = slurm_update_job(&update);
  // Slurm has allocated the job meanwhile, which the next pass will see.
  return status != SLURM_SUCCESS && errno == ESLURM_JOB_NOT_PENDING ? SLURM_SUCCESS : status;
}

// A broker that dies between the two calls sends a second signal, which is better than none.
int call_slurm(const SignalJob& action) {
  const auto job = load_job(action.job);
  if (!job) return SLURM_ERROR;
  auto tag = find_tag(job->admin_comment).value_or(Tag{});
  if (job->state != Job::State::kRunning || job->restarts != action.tag.signalled ||
      tag.signalled == job->restarts)
    return SLURM_SUCCESS;
  const Signal signal = action.tag.signal.value_or(Signal{});
  // These are the flags with which Slurm sends it.
  if (slurm_kill_job2(action.name.c_str(), static_cast<std::uint16_t>(signal.number),
                      signal.to_shell ? KILL_JOB_BATCH : KILL_STEPS_ONLY, nullptr) != SLURM_SUCCESS)
    return SLURM_ERROR;
  if (tag.pool.empty()) tag = action.tag;
  tag.signalled = job->restarts;
  return put_comment(*job, with_tag(job->admin_comment, tag));
}

int call_slurm(const UpdateJob& action) {
  using enum UpdateJob::Change;
  auto update = update_of(action.job);
  switch (action.change) {
    case kHold:
      update.priority = 0;
      update.alloc_sid = ALLOC_SID_USER_HOLD;  // This lets its owner release it.
      break;
    case kRelease: update.priority = INFINITE; break;
    case kStartNow: update.begin_time = std::time(nullptr); break;
    case kLimitInMinutes: update.time_limit = action.number; break;
    case kPriority: update.priority = action.number; break;
    case kAllowRequeue: update.requeue = 1; break;
  }
  return slurm_update_job(&update);
}

int call_slurm(const RequeueJob& action) {
  job_array_resp_msg_t* tasks = nullptr;
  // JOB_RUNNING leaves a job alone that has ended or been requeued since we looked.
  const int status =
      slurm_requeue2(borrowed(action.name), action.has_ended ? 0 : JOB_RUNNING, &tasks);
  const int cause = errno;
  if (tasks != nullptr) slurm_free_job_array_resp(tasks);
  errno = cause;
  return status;
}

int call_slurm(const CancelJob& action) {
  return slurm_kill_job2(action.name.c_str(), SIGKILL, 0, nullptr);
}

int call_slurm(const PutReservation& action) {
  const Reservation& wanted = action.reservation;
  const auto nodes = join(wanted.nodes, ",");
  const auto accounts = join(wanted.accounts, ",");
  const auto self = find_user_name({geteuid()}).value_or(std::to_string(geteuid()));
  resv_desc_msg_t request;
  slurm_init_resv_desc_msg(&request);
  request.name = borrowed(wanted.name);
  request.node_list = borrowed(nodes);
  request.end_time = to_epoch(wanted.end);
  if (!accounts.empty()) request.accounts = borrowed(accounts);
  if (!action.is_new) return slurm_update_reservation(&request);

  request.start_time = std::max<std::time_t>(to_epoch(wanted.start), std::time(nullptr));
  request.flags =
      RESERVE_FLAG_IGN_JOBS | (accounts.empty() ? RESERVE_FLAG_MAINT : RESERVE_FLAG_MAGNETIC);
  if (accounts.empty()) request.users = borrowed(self);
  char* name = slurm_create_reservation(&request);
  const int status = name == nullptr ? SLURM_ERROR : SLURM_SUCCESS;
  // Later releases take it from an allocator that their headers do not offer, so it is left.
#if SLURM_VERSION_NUMBER < SLURM_VERSION_NUM(25, 5, 0)
  std::free(name);
#endif
  return status;
}

int call_slurm(const DeleteReservation& action) {
  reservation_name_msg_t request{.name = borrowed(action.name)};
  return slurm_delete_reservation(&request);
}

std::string subject_of(const SlurmAction& action) {
  return std::visit(
      Overloaded{[](const SetAddress& one) { return "node " + one.node; },
                 [](const SetNodeState& one) { return "node " + one.node; },
                 [](const PutReservation& one) { return "reservation " + one.reservation.name; },
                 [](const DeleteReservation& one) { return "reservation " + one.name; },
                 [](const auto& one) { return "job " + std::to_string(one.job.value); }},
      action);
}

}  // namespace

std::optional<Job> SlurmClient::look_up(JobId job) { return load_job(job); }

Result<> SlurmClient::perform(const SlurmAction& action) {
  if (std::visit([](const auto& one) { return call_slurm(one); }, action) == SLURM_SUCCESS)
    return {};
  // The job has ended meanwhile, or a job has the reservation. The next pass will see that.
  const int cause = errno;
  if (cause == ESLURM_JOB_FINISHED || cause == ESLURM_ALREADY_DONE || cause == ESLURM_JOB_PENDING ||
      cause == ESLURM_RESERVATION_BUSY)
    return {};
  return fail("Slurm refused a change to {}: {}", subject_of(action), slurm_strerror(cause));
}

}  // namespace capacity
