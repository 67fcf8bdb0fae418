#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "capacity/price.h"
#include "capacity/tag.h"
#include "model/books.h"
#include "model/status.h"
#include "model/table.h"
#include "model/usage.h"

// What the broker remembers of Slurm's jobs and their runs.
namespace capacity {

// What a resumable job's slices have come to.
struct SliceTotals {
  int slices = 0;
  Seconds done{};
  Seconds given_back{};  // It was lost with a machine, and is not part of `done`.
  Money cost;

  bool operator==(const SliceTotals&) const = default;
};

struct Run {
  RunRecord record;
  std::string label;  // This and the next nine are as in Job.
  JobId family;
  int restarts = 0;
  Uid uid;
  std::string user;
  std::string account;
  std::string partition;
  std::string tres;
  std::string qos;
  int gpus = 0;
  Time allocated;
  std::optional<Time> started;
  std::optional<Time> ended;
  std::string outcome;       // Slurm's last state for it.
  std::string ending;        // Why the broker ended it.
  bool node_failed = false;  // It was requeued because Slurm or an admin set its node DOWN.

  // These four matter while it waits.
  bool admitted = false;    // Its sources, quote and --max-cost have been checked.
  bool may_start = false;   // In the last pass nothing stood against it, so its gate may open.
  bool stranded = false;    // It was suspended, which makes Slurm forget to start it.
  bool had_client = false;  // Its srun or salloc has been seen listening.

  std::optional<Money> quoted;
  Money per_hour;                       // What it is charged while it runs.
  Money ceiling;                        // The most that it can be charged.
  int node_count = 0;                   // How many nodes `per_hour` is for.
  Money on_dropped_nodes;               // What it was charged for nodes that it no longer has.
  std::vector<std::string> lost_nodes;  // The nodes whose loss gave it its verdict.
  std::string restarted_for;            // How the cloud took a machine from the run before it.
  std::optional<JobMessage> notice;     // This says so, until the job has been told.
  bool on_broken_gpu = false;           // It should go to a healthy machine.
  std::optional<Time> stopped;          // A slice's work ends then, if that is before the run does.
  Seconds suspended{};
  SliceTotals counted;  // What it has added to its resumable job's progress.
  std::vector<Attempt> attempts;
  Usage usage;

  bool operator==(const Run&) const = default;
};

inline const RunKey& key_of(const Run& run) { return run.record.key; }

// As the books show it. The ledger stores some of that with the run alone.
inline RunRecord record_of(const Run& run) {
  auto record = run.record;
  record.started = run.started.has_value();
  record.qos = run.qos;
  return record;
}

// The broker's hold of a job.
struct Hold {
  std::string reason;
  bool seen = false;  // It has been pending and held, so being free means that it was released.
  bool over_budget = false;    // The broker releases it once the budget has room.
  std::optional<Quote> offer;  // A new quote, which a release accepts.
  int machines = 0;  // If not 0, the broker releases it once one of its sources has that many.

  bool operator==(const Hold&) const = default;
};

// A pending job's turn at passing those that only wait in a queue.
struct Overtaking {
  std::string label;  // An array's label changes as its tasks start, and each task may have a turn.
  std::string source;
  Time since;
  bool made_room = false;
  bool over = false;  // Its priority is Slurm's again.

  bool operator==(const Overtaking&) const = default;
};

// A job's way back to Slurm's queue, which the broker must see through even if it restarts. Its
// steps are a running job's signal, the requeue, and then an early start in place of Slurm's delay.
struct Move {
  enum class Cause {
    kLoss,          // Its node has failed. Slurm requeues it, so we take only the second step.
    kHold,          // It has been held.
    kSuspension,    // It was suspended while it waited.
    kWrongMachine,  // It is on a machine that does not suit it, or one of its own will never come.
    kOvertaken,     // It gives its nodes to a job that need not wait.
    kWindow,        // It gives its nodes to a window's team.
    kOtherPool,     // Another of its pools has machines for it.
    kToSite,        // It has burst, and the cloud has not delivered.
    // The rest interrupt a job that runs.
    kLeaseEnd,   // Its slice is over, or its next machines are ready.
    kCheaper,    // Cheaper machines are ready for it.
    kNotice,     // The cloud is about to take its machine.
    kBrokenGpu,  // A GPU of its has failed.
  };
  Cause cause = Cause::kLoss;
  int restarts = 0;         // This tells which run it leaves.
  std::optional<Time> due;  // When a running job has had its time to save, once that is known.

  bool operator==(const Move&) const = default;
  bool is_planned() const { return cause != Cause::kLoss; }
  bool interrupts() const { return cause >= Cause::kLeaseEnd; }
};

// How it stands with a job that may change pools or burst.
struct Choosing {
  // The pool that the broker has sent it to, and when, until Slurm has allocated it there. A job
  // that bursts keeps the site's partitions as well.
  std::string target;
  Time since;
  std::set<std::string> declined;  // The pools that would not allocate it, or failed it.
  std::string home;                // The full pool whose queue it has left, to try another.
  // When Slurm first allocated it away from its home or the site. It may bid while pending since.
  std::optional<Time> first_tried;

  // The rest are for a job that bursts.
  std::optional<std::string> site;  // Its own partitions, as they last were while it was pending.
  Seconds waited{};                 // How long it was eligible, before `eligible_since`.
  std::optional<Time> eligible_since;
  std::optional<Time> due;  // When it may burst, if it stays eligible.
  std::string obstacle;     // Why it does not burst for now.
  std::string given_up;     // Why it never will.

  bool operator==(const Choosing&) const = default;
};

// What is remembered of a job across its runs, for as long as Slurm lists it.
struct JobMemory {
  std::optional<Tag> tag;
  int failed_boots = 0;
  std::map<std::string, int> preemptions;  // By source.
  std::optional<Hold> hold;
  std::optional<bool> held_by_owner;  // Whose hold it was, when we first saw it held in Slurm.
  std::optional<Quote> quote;         // A quote that has replaced the one in the tag.
  std::optional<Allocation> size;     // This is set once a budget has held the job.
  std::optional<Overtaking> overtaking;
  std::string last_loss;  // How the cloud took a machine from its last run.
  std::optional<Move> move;
  std::string ending;    // Why the broker ended it while it was pending.
  SliceTotals progress;  // Of the slices that have stopped.
  Seconds overlap{};     // How long its next machines have waited for it, in all.
  Choosing choosing;

  bool operator==(const JobMemory&) const = default;
};

// The runs that are open, or have ended lately.
class Runs {
 public:
  Runs() = default;
  Runs(Runs&&) = default;
  Runs& operator=(Runs&&) = default;

  const Table<RunKey, Run>& all() const { return runs_; }
  // These three give the oldest run first.
  std::vector<const Run*> of_job(JobId job) const;
  const auto& of_family(JobId family) const { return by_family_[family]; }
  const auto& on_node(const std::string& node) const { return by_node_[node]; }

  // Adds a run or replaces it.
  const Run& put(Run run);
  // For any change but to its key, its family or which nodes it has. Those need put().
  Run& edit(const Run& run) { return runs_.edit(key_of(run)); }
  void erase(const Run& run);
  // As in Table.
  void settle() { runs_.settle(); }

 private:
  void index(const Run& run, bool present);

  Table<RunKey, Run> runs_;
  Index<JobId, Run> by_family_;
  Index<std::string, Run> by_node_;
};

struct Jobs {
  Runs runs;
  Table<JobId, JobMemory> memory;
  Table<JobId, Money> spent;  // What each family has been charged for runs that have ended.
  // How many sweeps in a row have not found a job or a family in Slurm. This is not stored.
  std::map<JobId, int> absences;
  // The pools in which each job wants its next machines, or may bid. Every sweep finds these again.
  std::map<JobId, std::set<std::string>> looking_ahead;
};

}  // namespace capacity
