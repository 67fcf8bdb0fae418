#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "capacity/order.h"
#include "capacity/price.h"
#include "capacity/tag.h"
#include "model/books.h"
#include "model/status.h"
#include "model/usage.h"
#include "model/window.h"

// The live part of the ledger: all that one pass hands to the next.
namespace capacity {

// What machines are wanted for: "job 42", "node a100-semi-1" or "window weekly".
using Purpose = Id<struct PurposeKind, std::string>;
// "ORDER/NAME", because a listed machine's name recurs from order to order.
using MachineId = Id<struct MachineIdKind, std::string>;

inline Purpose job_purpose(JobId job) { return {"job " + std::to_string(job.value)}; }
inline Purpose node_purpose(const std::string& node) { return {"node " + node}; }
inline Purpose window_purpose(const std::string& window) { return {"window " + window}; }

struct Order {
  enum class State { kIntended, kPlaced, kQueued, kGranted, kServing, kReleasing, kGone };
  OrderKey key;
  Purpose purpose;  // empty for a stray: found in the cloud with our mark, and not in the ledger
  std::string pool;
  std::string source;
  std::string zone;
  int count = 0;
  Seconds lease{};
  Seconds needed{};
  Time created;
  Time withdrawn;  // when its release began
  State state = State::kIntended;
  std::string progress;
  std::string reason;  // why it waits, or why it is being released
  std::optional<Time> expected;
  std::optional<Time> orphaned;  // since when nothing has had need of it

  bool operator==(const Order&) const = default;
  bool open() const { return state < State::kGranted; }
  bool delivered() const { return state == State::kGranted || state == State::kServing; }
  bool stray() const { return purpose.value.empty(); }
};

// Reserves a machine for a window's team or, with no window, for one user.
struct Earmark {
  std::string window;
  Uid uid;
  std::string user;
  std::string account;
  std::optional<RunKey> after;
  Time from;
  Time until;

  bool operator==(const Earmark&) const = default;
};

// Slurm could not start a job on a machine, which gets a moment to say why before it is deleted.
struct FailedLaunch {
  Time noticed;
  RunKey run;

  bool operator==(const FailedLaunch&) const = default;
};

struct Machine {
  enum class State { kBooting, kSpare, kServing, kReleasing, kGone };
  std::string name;
  OrderKey order;
  std::vector<std::string> addresses;
  Time lease_end;
  State state = State::kBooting;
  Time since;                    // in this state
  std::optional<Purpose> claim;  // what it will serve once all is ready
  std::optional<Earmark> earmark;
  int generation = 0;  // as in api::JoinReply

  // While it serves:
  std::string node;
  Mode mode = Mode::kExclusive;
  std::optional<RunKey> run;  // for an exclusive node
  bool registered = false;    // Slurm has shown the node up

  std::set<std::string> nodes_served;  // its spool may still hold their records
  std::vector<RunKey> last_runs;       // those that ended as it left its last node
  bool faulty = false;                 // it failed to boot
  bool lost = false;                   // the cloud took it away
  bool retiring = false;               // to be released, never handed on
  std::string reason;                  // for its release
  Stint stint;                         // the open one
  std::string said;  // what it waits for while it boots, or else slurmd's last errors
  std::optional<FailedLaunch> failed_launch;
  std::uint32_t hosts_id = 0;    // as in api::Join; not stored
  std::optional<Time> unbilled;  // while it starts: when it was last seen not yet billed

  bool operator==(const Machine&) const = default;
  bool served() const { return !nodes_served.empty(); }
  bool usable() const { return state < State::kReleasing; }
};

struct Run {
  RunRecord record;
  std::string label;
  JobId family;
  int restarts = 0;
  Uid uid;
  std::string user;
  std::string account;
  std::string partition;
  std::string tres;  // as in Job
  int gpus = 0;
  Time allocated;
  std::optional<Time> started;
  std::optional<Time> ended;
  std::string outcome;       // Slurm's last state
  std::string ending;        // why the broker ended it
  bool node_failed = false;  // it was requeued because Slurm or an admin set its node DOWN

  // While it waits:
  bool admitted = false;    // its sources, quote and --max-cost have been checked
  bool may_start = false;   // in the last pass nothing stood against it, so its gate may open
  bool stranded = false;    // it was suspended, which makes Slurm forget to start it
  bool had_client = false;  // its srun or salloc has been seen listening

  std::optional<Money> quoted;
  Money per_hour;                       // what it is charged while it runs
  Money ceiling;                        // the most that it can be charged
  int node_count = 0;                   // that `per_hour` is for
  Money on_dropped_nodes;               // what it was charged for nodes that it no longer has
  std::vector<std::string> lost_nodes;  // those whose loss gave it its verdict
  std::string restarted_for;            // how the cloud took a machine from the run before it
  std::optional<Notice> notice;         // says that, until the job has been told
  std::vector<Attempt> attempts;
  Usage usage;

  bool operator==(const Run&) const = default;
};

struct Hold {
  std::string reason;
  bool seen = false;         // pending and held, so being free again means that someone released it
  bool over_budget = false;  // the broker releases it
  std::optional<Quote> offer;  // a new quote, which a release accepts
  int machines = 0;  // if not 0, the broker releases it once one of its sources has that many

  bool operator==(const Hold&) const = default;
};

// A pending job's go at passing those that only wait in a queue.
struct Overtaking {
  std::string label;  // an array's changes as its tasks start, and each may have a go
  std::string source;
  Time since;
  bool made_room = false;
  bool over = false;  // and its priority is Slurm's again

  bool operator==(const Overtaking&) const = default;
};

// What is remembered of a job across its runs, for as long as Slurm lists it.
struct JobMemory {
  std::optional<Tag> tag;
  int failed_boots = 0;
  std::map<std::string, int> preemptions;  // by source
  std::optional<Hold> hold;
  std::optional<bool> held_by_owner;  // while it is held in Slurm, as first seen
  std::optional<Quote> quote;         // one that has replaced the tag's
  std::optional<Allocation> size;     // once a budget has held it
  std::optional<Overtaking> overtaking;
  std::string last_loss;  // how the cloud took a machine from its last run
  bool hurry = false;     // we caused its requeue, so it need not sit out Slurm's delay
  // The AdminComment that was last read. It is not stored, so it makes no difference.
  struct Read {
    std::size_t hash = 0;
    bool operator==(const Read&) const { return true; }
  } comment;

  bool operator==(const JobMemory&) const = default;
};

// How the search for one purpose's machines stands.
struct Search {
  Time since;
  std::set<std::string> tried;  // "SOURCE/ZONE", in this round of its sources
  int failed_boots = 0;
  bool outwaited = false;  // its machines ran out of lease while another component waited
  std::string reason;      // completes "has waited 14m ..."
  std::string detail;      // the clouds' own words for it
  std::optional<Time> expected;
  std::vector<Attempt> attempts;

  bool operator==(const Search&) const = default;
};

// After a refusal, orders at least as demanding leave a source and zone alone for a while.
struct Rest {
  Time until;
  int refusals = 0;
  int count = 0;
  Seconds needed{};
  std::string reason;

  bool operator==(const Rest&) const = default;
};

struct SourceState {
  std::map<std::string, Rest> rests;  // by zone
  Time paused_until;
  std::string pause_reason;
  int failed_launches = 0;       // since one of its machines last completed a job
  std::string failed_boot;       // how the last one failed, until another machine joins
  std::string cannot_release;    // the rights that it lacks for that, if the cloud has said so
  std::string error;             // of the last round, if it failed
  std::optional<Time> disabled;  // from when on that error keeps new orders away
  std::optional<Stint> unused;   // the open stint of prepaid machines that nothing runs on
  bool queueing = false;         // it has queued an order since it last delivered one
  std::optional<int> size;       // of its reservations
  Time booked_until;             // in a restored ledger: strays have been booked up to then

  bool operator==(const SourceState&) const = default;
};

struct NodeMemory {
  std::optional<Time> dead;  // since when its machine has been unable to serve it
  std::string admin_drain;   // the reason to put back, since powering down clears a drain
  bool unlisted = false;     // forcing it down has taken it off Slurm's list for backfill
  bool miscounted = false;   // Slurm still counts a job that handed it back, or lost it
  bool blocked = false;      // for that reason Slurm will put no more jobs on it

  bool operator==(const NodeMemory&) const = default;
};

// An admin's stop to new orders.
struct Pause {
  std::string by;
  Time since;
  bool cancels_orders = false;  // else those already placed keep their place, and may deliver

  bool operator==(const Pause&) const = default;
};

// How many jobs a pool has had of late.
struct Demand {
  double jobs = 0;  // each counts for less as it ages
  Time at;          // when that was so
  Time since;       // its first job
};

struct State {
  std::map<OrderKey, Order> orders;
  std::map<MachineId, Machine> machines;
  std::map<RunKey, Run> runs;
  std::map<JobId, JobMemory> jobs;
  std::map<JobId, Money> spent;  // by family, on runs that have ended
  std::map<Purpose, Search> searches;
  std::map<std::string, SourceState> sources;
  std::map<std::string, NodeMemory> nodes;
  std::map<std::string, int> warm_peaks;  // by partition: what a set that never idles has grown to
  std::map<std::string, Window> windows;  // one-offs
  std::map<std::string, Time> alerts;     // those raised, and until when they are not repeated

  std::map<std::string, Pause> paused;  // by pool; "" for all

  // Not stored: losing these costs nothing.
  std::map<std::string, Time> renewed;   // by node: when its ResumeTimeout last restarted
  std::map<std::string, Time> observed;  // by source
  std::map<std::string, Demand> demand;  // by pool
  std::optional<Time> jobs_missing;  // since when Slurm's list has lacked a job that it should have
  std::int64_t orders_made = 0;
};

}  // namespace capacity
