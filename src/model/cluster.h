#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "capacity/ids.h"
#include "capacity/price.h"

// Slurm as the broker sees it.
namespace capacity {

struct Job {
  // kWaiting is Slurm's CONFIGURING: the job is allocated nodes that are not yet up.
  enum class State { kPending, kWaiting, kRunning, kEnded };
  JobId id;
  JobId family;       // The array's or heterogeneous job's id, or else its own.
  std::string label;  // "42", "42_3" or "42+1"
  bool heterogeneous = false;
  bool in_array = false;
  Time submit;
  int restarts = 0;
  Uid uid;
  std::string user;
  std::string account;
  std::string qos;        // While it is pending, this may be a list.
  std::string partition;  // While it is pending, all that it may run in, with commas between.
  State state = State::kPending;
  std::string slurm_state;   // "FAILED"
  std::string slurm_reason;  // "a dependency is not met"
  bool held = false;
  bool held_by_admin = false;   // Its owner cannot release it.
  bool runnable = false;        // It is pending only for want of nodes.
  bool too_wide = false;        // It is pending because its partition allows fewer nodes.
  bool was_suspended = false;   // It is suspended, or has been in this run.
  std::optional<Time> resized;  // When it last lost or handed back nodes, in this run.
  bool requeueable = false;
  bool launch_failed = false;  // Slurm has requeued and held it, because a node could not start it.
  bool cron = false;           // It is from scrontab, so Slurm refuses every change but a cancel.
  bool trial = false;          // It is from `scapacity check --launch`.
  bool interactive = false;    // An srun or salloc waits for it.
  std::uint32_t priority = 0;
  Seconds limit{};
  Seconds least_time{};  // Its --time-min, or 0.
  std::optional<Time> deadline;
  Time begin;  // It may not start earlier.
  Time start;  // While it is pending, this is what Slurm expects, or in the past if it has no idea.
  Time end;
  int node_count = 1;  // While it is pending, the fewest that Slurm expects it to need.
  int gpus = 0;
  std::int64_t cpus = 0;
  std::int64_t memory_mb = 0;
  std::string tres;  // What it is allocated: "cpu=8,mem=64G,node=1,gres/gpu=2"
  std::vector<std::string> nodes;
  Allocation asked;  // While it is pending, the least that Slurm expects to give it.
  std::string admin_comment;

  bool operator==(const Job&) const = default;
  RunKey run() const { return {id, submit}; }
  bool allocated() const { return state == State::kWaiting || state == State::kRunning; }
  bool in_family() const { return heterogeneous || in_array; }
  // A bare id would take an array's other tasks with it, and components can only go together.
  std::string name_for_slurm() const {
    return heterogeneous ? std::to_string(family.value) : label;
  }
};

inline JobId key_of(const Job& job) { return job.id; }

// Our reasons for setting a node DOWN.
inline constexpr const char* kMachineGone = "capacity: its machine is gone";
inline constexpr const char* kUnblocking = "capacity: DOWN for a moment, after a job's resize";
// Our reason for draining a node that we saw idle.
inline constexpr const char* kSeenIdle = "capacity: idle, and about to power down";

struct Node {
  // A waking node is wanted, but Slurm has yet to start its timer, and would ignore a slurmd.
  enum class Power { kOff, kWaking, kPoweringUp, kUp, kPoweringDown };
  // kAsap is our own power_down_asap, which cannot be undone. kIdle is our drain for kSeenIdle,
  // which can. kFault is Slurm's verdict on the machine behind the name.
  enum class Drain { kNone, kAsap, kIdle, kAdmin, kFault };
  Power power = Power::kOff;
  Drain drain = Drain::kNone;
  bool closing = false;  // Slurm powers it down once it is idle, and starts no other job first.
  bool down = false;
  bool timed_out = false;      // It is down because ResumeTimeout passed.
  Time taken_out;              // When it last got a reason that is not ours. That outlasts a DOWN.
  bool unblocking = false;     // It is down because we set it so, with kUnblocking.
  bool launch_failed = false;  // Its reason is a job that it could not start.
  bool silent = false;         // It is up, and has not responded for longer than SlurmdTimeout.
  bool busy = false;           // It has a job, if only a completing one.
  Time last_busy;
  std::string reason;
  std::string address;
  Seconds resume_timeout{};

  bool operator==(const Node&) const = default;
  bool up() const { return power == Power::kUp; }
  bool on() const { return power == Power::kUp || power == Power::kPoweringUp; }
  bool off() const { return power == Power::kOff || power == Power::kPoweringDown; }
  bool waits() const { return power == Power::kWaking || power == Power::kPoweringUp; }
};

struct Reservation {
  std::string name;
  std::vector<std::string> nodes;     // These are sorted, and so are the accounts.
  std::vector<std::string> accounts;  // A fence has none.
  Time start;
  Time end;

  bool operator==(const Reservation&) const = default;
};

// A caller of the API, and what Slurm lets them do.
struct Viewer {
  Uid uid;
  bool admin = false;
  bool sees_all_jobs = false;            // Slurm's PrivateData decides this.
  std::vector<std::string> coordinates;  // The accounts whose coordinator they are.

  bool operator==(const Viewer&) const = default;
  bool may_see(Uid owner, const std::string& account) const;
};

// A QOS's MaxTRESPerUser.
struct UserCap {
  std::optional<std::int64_t> gpus;
  std::optional<std::int64_t> nodes;

  bool operator==(const UserCap&) const = default;
};

// What rarely changes in Slurm. Until Slurm has been read, it grants the least.
struct SlurmSetup {
  std::string cluster;  // Its ClusterName.
  Uid slurm_user;
  Uid slurmd_user;
  bool private_jobs = true;
  std::map<Uid, Viewer> privileged;  // The users with more than ordinary rights.
  // Slurm's accounts. They are read only where a budget depends on them.
  std::optional<std::set<std::string>> accounts;
  std::map<Uid, std::set<std::string>> associations;  // Each user's accounts, likewise.
  bool enforces_associations = true;
  // How long after its allocation a waiting job can be requeued without leaking GPUs.
  Seconds requeue_safe_after{};
  std::string slurmd_log;                             // SlurmdLogFile, which is empty for syslog.
  std::map<std::string, std::string> site_addresses;  // The NodeAddr of each node that is not ours.
  std::set<std::string> site_nodes_out;               // Of those, the drained and the down.
  std::set<std::string> site_features;                // The features that any of those has.
  // The most of each pool that one user may hold, where its partitions' QOS says.
  std::map<std::string, UserCap> user_caps;

  bool operator==(const SlurmSetup&) const = default;
  Viewer viewer(Uid uid) const;
};

// It is read in the order reservations, nodes, jobs, so no job can predate a fence and be missing.
struct Cluster {
  std::map<std::string, Reservation> reservations;
  std::map<std::string, Node> nodes;  // Only our cloud nodes.
  std::map<JobId, Job> jobs;  // Those that are or may become ours, and others that hold GPUs.
  SlurmSetup setup;
};

}  // namespace capacity
