#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "capacity/ids.h"

// Slurm as the broker sees it, and what the broker may ask of it.
namespace capacity {

struct Job {
  // kWaiting is Slurm's CONFIGURING: allocated, with nodes that are not yet up.
  enum class State { kPending, kWaiting, kRunning, kEnded };
  JobId id;
  JobId family;       // the array's or heterogeneous job's id, else its own
  std::string label;  // "42", "42_3" or "42+1"
  bool heterogeneous = false;
  Time submit;
  int restarts = 0;
  Uid uid;
  std::string user;
  std::string account;
  std::string partition;  // while it is pending, all that it may run in, with commas between
  State state = State::kPending;
  std::string slurm_state;   // "FAILED"
  std::string slurm_reason;  // "Dependency"
  bool held = false;
  bool held_by_admin = false;   // so that its owner cannot release it
  bool runnable = false;        // pending only for want of nodes
  bool too_wide = false;        // pending because its partition allows fewer nodes
  bool was_suspended = false;   // in this run, if not now
  std::optional<Time> resized;  // when it last lost or handed back nodes, in this run
  bool requeueable = false;
  bool launch_failed = false;  // Slurm has requeued and held it, because a node could not start it
  bool cron = false;           // from scrontab: Slurm refuses every change to it but a cancel
  bool trial = false;          // from `scapacity check --launch`
  bool interactive = false;    // an srun or salloc waits for it
  std::uint32_t priority = 0;
  Seconds limit{};
  Seconds least_time{};  // --time-min, or 0
  std::optional<Time> deadline;
  Time begin;  // it may not start earlier
  Time start;
  Time end;
  int node_count = 1;  // while it is pending, the fewest that Slurm expects it to need
  int gpus = 0;
  std::int64_t cpus = 0;
  std::int64_t memory_mb = 0;
  std::string tres;  // allocated: "cpu=8,mem=64G,node=1,gres/gpu=2"
  std::vector<std::string> nodes;
  std::string admin_comment;

  RunKey run() const { return {id, submit}; }
  bool allocated() const { return state == State::kWaiting || state == State::kRunning; }
};

// Our reasons for setting a node DOWN.
inline constexpr const char* kMachineGone = "capacity: its machine is gone";
inline constexpr const char* kUnblocking = "capacity: DOWN for a moment, after a job's resize";
// Our reason for draining a node that we saw idle.
inline constexpr const char* kSeenIdle = "capacity: idle, and about to power down";

struct Node {
  // kWaking: wanted, but Slurm has not yet (re)started its timer, and would ignore a slurmd.
  enum class Power { kOff, kWaking, kPoweringUp, kUp, kPoweringDown };
  // kAsap is our own power_down_asap, which cannot be undone. kIdle is our drain for kSeenIdle,
  // which can. kFault is Slurm's verdict on the machine behind the name.
  enum class Drain { kNone, kAsap, kIdle, kAdmin, kFault };
  Power power = Power::kOff;
  Drain drain = Drain::kNone;
  bool closing = false;  // Slurm powers it down once it is idle, and starts no other job first
  bool down = false;
  bool timed_out = false;   // down because ResumeTimeout passed
  Time taken_out;           // when it last got a reason that is not ours, which outlasts its DOWN
  bool unblocking = false;  // down because we set it so, with kUnblocking
  bool launch_failed = false;  // that reason is a job that it could not start
  bool silent = false;         // up, and not responding for longer than SlurmdTimeout
  bool busy = false;           // has a job, if only a completing one
  Time last_busy;
  std::string reason;
  std::string address;
  Seconds resume_timeout{};
};

struct Reservation {
  std::string name;
  std::vector<std::string> nodes;     // sorted
  std::vector<std::string> accounts;  // sorted; none for a fence
  Time start;
  Time end;
};

// Read in the order reservations, nodes, jobs: no job can predate a fence here and be missing.
struct Cluster {
  std::map<std::string, Reservation> reservations;
  std::map<std::string, Node> nodes;  // our cloud nodes only
  std::map<JobId, Job> jobs;          // those in our partitions, and others that hold GPUs
  // Slurm's accounts. They are read only where a budget depends on them.
  std::optional<std::set<std::string>> accounts;
  // How long after its allocation a waiting job can be requeued without leaking GPUs.
  Seconds requeue_safe_after{};
  std::string slurmd_log;  // SlurmdLogFile; empty for syslog
};

// Each is safe to repeat, and is asked for again until its effect is seen.
struct SlurmAction {
  enum class Kind {
    kSetAddress,  // text
    kPowerUp,
    kClose,          // power down when idle; the node stays healthy, and open to preemption
    kPowerDownAsap,  // the same, and drained meanwhile
    kPowerDownForce,
    kSetIdle,
    kSetDown,  // text is the reason
    kResume,
    kDrain,  // text is the reason
    kUndrain,
    kSetComment,  // text
    kHold,
    kRelease,
    kStartNow,
    kSetLimit,     // number is minutes
    kSetPriority,  // number
    kRequeue,      // for these two, text is the job as scancel takes it
    kCancel,
    kCreateReservation,
    kUpdateReservation,
    kDeleteReservation,
  };
  Kind kind;
  std::string node;
  JobId job;
  std::string text;
  Reservation reservation;
  std::uint32_t number = 0;
};

}  // namespace capacity
