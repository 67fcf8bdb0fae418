#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <unistd.h>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "capacity/text.h"
#include "slurm/convert.h"
#include "slurm/slurm_client.h"

namespace capacity {
namespace {

using Kind = SlurmAction::Kind;

// libslurm takes `char*` for strings that it only reads.
char* borrowed(const std::string& text) { return const_cast<char*>(text.c_str()); }

int change_node(const SlurmAction& action, std::uint32_t state) {
  update_node_msg_t update;
  slurm_init_update_node_msg(&update);
  update.node_names = borrowed(action.node);
  update.node_state = state;
  if (action.kind == Kind::kSetAddress) update.node_addr = borrowed(action.text);
  if (state == NODE_STATE_DRAIN || state == NODE_STATE_DOWN) update.reason = borrowed(action.text);
  return slurm_update_node(&update);
}

int change_job(const SlurmAction& action) {
  job_desc_msg_t update;
  slurm_init_job_desc_msg(&update);
  // Only the numeric id leaves an array's or heterogeneous job's other members alone.
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
  update.step_id.job_id = action.job.value;
#else
  update.job_id = action.job.value;
#endif
  if (action.kind == Kind::kSetComment) update.admin_comment = borrowed(action.text);
  if (action.kind == Kind::kStartNow) update.begin_time = std::time(nullptr);
  if (action.kind == Kind::kSetLimit) update.time_limit = action.number;
  if (action.kind == Kind::kSetPriority) update.priority = action.number;
  if (action.kind == Kind::kRelease) update.priority = INFINITE;
  if (action.kind == Kind::kHold) {
    update.priority = 0;
    update.alloc_sid = ALLOC_SID_USER_HOLD;  // so that its owner can release it
  }
  return slurm_update_job(&update);
}

int requeue_job(const SlurmAction& action) {
  job_array_resp_msg_t* tasks = nullptr;
  // JOB_RUNNING leaves a job alone that has ended or been requeued since we looked.
  const int status = slurm_requeue2(borrowed(action.text), JOB_RUNNING, &tasks);
  const int cause = errno;
  if (tasks != nullptr) slurm_free_job_array_resp(tasks);
  errno = cause;
  return status;
}

int write_reservation(const SlurmAction& action) {
  const Reservation& wanted = action.reservation;
  const auto nodes = join(wanted.nodes, ",");
  const auto accounts = join(wanted.accounts, ",");
  const auto self = user_name({geteuid()});
  resv_desc_msg_t request;
  slurm_init_resv_desc_msg(&request);
  request.name = borrowed(wanted.name);
  request.node_list = borrowed(nodes);
  request.end_time = to_epoch(wanted.end);
  if (!accounts.empty()) request.accounts = borrowed(accounts);
  if (action.kind == Kind::kUpdateReservation) return slurm_update_reservation(&request);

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

int call_slurm(const SlurmAction& action) {
  switch (action.kind) {
    case Kind::kSetAddress: return change_node(action, NO_VAL);
    case Kind::kPowerUp: return change_node(action, NODE_STATE_POWER_UP);
    case Kind::kClose: return change_node(action, NODE_STATE_POWER_DOWN);
    case Kind::kSetIdle: return change_node(action, NODE_STATE_IDLE);
    case Kind::kSetDown: return change_node(action, NODE_STATE_DOWN);
    case Kind::kPowerDownAsap:
      return change_node(action, NODE_STATE_POWER_DOWN | NODE_STATE_POWER_DRAIN);
    case Kind::kPowerDownForce:
      // With a reason, the node is set DOWN first.
      if (!action.text.empty() && change_node(action, NODE_STATE_DOWN) != SLURM_SUCCESS) {
        return SLURM_ERROR;
      }
      return change_node(action, NODE_STATE_POWER_DOWN | NODE_STATE_POWERED_DOWN);
    case Kind::kResume: return change_node(action, NODE_RESUME);
    case Kind::kDrain: return change_node(action, NODE_STATE_DRAIN);
    case Kind::kUndrain: return change_node(action, NODE_STATE_UNDRAIN);
    case Kind::kSetComment:
    case Kind::kHold:
    case Kind::kRelease:
    case Kind::kSetLimit:
    case Kind::kSetPriority:
    case Kind::kStartNow: return change_job(action);
    case Kind::kRequeue: return requeue_job(action);
    case Kind::kCancel: return slurm_kill_job2(action.text.c_str(), SIGKILL, 0, nullptr);
    case Kind::kCreateReservation:
    case Kind::kUpdateReservation: return write_reservation(action);
    case Kind::kDeleteReservation: {
      reservation_name_msg_t request{.name = borrowed(action.reservation.name)};
      return slurm_delete_reservation(&request);
    }
  }
  return SLURM_SUCCESS;
}

}  // namespace

bool updates_job(const SlurmAction& action) {
  return contains(std::array{Kind::kSetComment, Kind::kHold, Kind::kRelease, Kind::kStartNow,
                             Kind::kSetLimit, Kind::kSetPriority},
                  action.kind);
}

Result<> perform(const SlurmAction& action) {
  if (call_slurm(action) == SLURM_SUCCESS) return {};
  // The job has ended meanwhile, or a job has the node or the reservation: the next pass will see.
  const int cause = errno;
  if (cause == ESLURM_JOB_FINISHED || cause == ESLURM_ALREADY_DONE ||
      cause == ESLURM_RESERVATION_BUSY ||
      ((action.kind == Kind::kSetIdle || action.kind == Kind::kUndrain) &&
       cause == ESLURM_INVALID_NODE_STATE)) {
    return {};
  }
  const auto subject = !action.node.empty()    ? "node " + action.node
                       : action.job.value != 0 ? fmt::format("job {}", action.job.value)
                                               : "reservation " + action.reservation.name;
  return fail("Slurm refused a change to {}: {}", subject, slurm_strerror(cause));
}

}  // namespace capacity
