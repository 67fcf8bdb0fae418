#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "capacity/tag.h"
#include "model/cluster.h"

// What the broker may ask of Slurm. Each is safe to repeat, and is asked for until it shows.
namespace capacity {

struct SetAddress {
  std::string node;
  std::string address;
};

struct SetNodeState {
  enum class To {
    kPowerUp,
    kClosed,          // It powers down when idle, and stays healthy and open to preemption.
    kPowerDownAsap,   // It powers down when idle, and is drained meanwhile.
    kPowerDownForce,  // With a reason, it is set DOWN first.
    kIdle,
    kDown,
    kResume,
    kDrain,
    kUndrain,
  };
  std::string node;
  To to;
  std::string reason;
};

// Puts our note into the job's AdminComment, and leaves the rest of that as it then is.
struct SetNote {
  JobId job;
  std::string note;
};

struct UpdateJob {
  enum class Change { kHold, kRelease, kStartNow, kLimitInMinutes, kPriority, kAllowRequeue };
  JobId job;
  Change change;
  std::uint32_t number = 0;  // The new limit or priority.
};

// These two change one member of the tag in the job's AdminComment. If another tool has wiped that,
// all of `tag` is put back.
struct SetWorkLeft {
  JobId job;
  Tag tag;  // It has the new `left`.
};

// Sends a run its --signal, unless the tag says that it has had it, and then has the tag say so.
struct SignalJob {
  JobId job;
  std::string name;  // As scancel takes it.
  Tag tag;           // It has a `signal`, and `signalled` names the run.
};

// Replaces the whole tag, for a job whose owner has changed its options.
struct SetTag {
  JobId job;
  Tag tag;
};

// Gives a pending job other partitions, and the request that fits them.
struct Relocate {
  JobId job;
  std::string partitions;
  Layout layout;
  bool shares = false;  // Slurm is to forget that a partition gave the job whole nodes.
};

struct RequeueJob {
  JobId job;
  std::string name;
  bool has_ended = false;
};

struct CancelJob {
  JobId job;
  std::string name;
};

struct PutReservation {
  Reservation reservation;
  bool is_new = false;
};

struct DeleteReservation {
  std::string name;
};

using SlurmAction =
    std::variant<SetAddress, SetNodeState, SetNote, UpdateJob, SetWorkLeft, SignalJob, SetTag,
                 Relocate, RequeueJob, CancelJob, PutReservation, DeleteReservation>;

// For std::visit with one lambda for each kind of action.
template <class... Lambdas>
struct Overloaded : Lambdas... {
  using Lambdas::operator()...;
};
template <class... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

// The job that an action is about, or 0.
inline JobId job_of(const SlurmAction& action) {
  return std::visit(
      [](const auto& one) {
        if constexpr (requires { one.job; }) return one.job;
        return JobId{};
      },
      action);
}

}  // namespace capacity
