#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "capacity/config.h"
#include "capacity/ids.h"

// What the broker knows that sacct does not.
namespace capacity {

// What a machine's time went on.
enum class Use {
  kBoot,      // from the cloud's first charge until it first serves a node
  kJob,       // serves an exclusive job's node
  kShared,    // serves a semi-static node; sacct says which of its GPUs were allocated
  kLocked,    // serves a user-exclusive node; whoever has a job on it keeps all others out
  kKept,      // a spare kept for a user
  kWindow,    // a spare held in a team's open window
  kIdle,      // a spare that nobody pays for, or one being released
  kLostRace,  // delivered after another source had won, or after a cancel
  kFault,     // failed to boot
  kUnusedReservation,
  kLost,     // taken away by the cloud after it had booted, and not yet seen gone
  kOverlap,  // ready for a job that has yet to leave its last machines
};

// A stretch of one machine's life. A machine's stints adjoin, from its start until it is gone.
struct Stint {
  std::string machine;  // for an unused reservation, the source's name
  int count = 1;        // more only for an unused reservation
  std::string pool;
  std::string source;
  std::string cloud;
  int gpus = 0;
  Money price;  // paid per machine-hour
  Money rate;   // charged, as Pool::rate
  Use use = Use::kBoot;
  Time from;
  std::optional<Time> to;
  std::string node;     // set while it serves one; the stint starts when the node was given to it
  std::string account;  // who pays for kKept and kWindow, and for a window machine's idle GPUs
  std::string user;
  std::optional<RunKey> run;  // the run that it serves, or was kept after

  bool operator==(const Stint&) const = default;
};

// What the meter on one node reported of a run.
struct Metered {
  std::string node;
  std::optional<Time> opened;  // by the prolog
  std::optional<Time> closed;  // by the epilog

  bool operator==(const Metered&) const = default;
};

// Why a run ended, where the broker knows better than Slurm's state.
enum class Verdict { kNone, kSiteFault, kPreempted };

struct RunRecord {
  RunKey key;
  std::string pool;  // empty on the site's own nodes
  std::string source;
  Mode mode = Mode::kExclusive;
  std::vector<Metered> nodes;  // every node of the run
  Verdict verdict = Verdict::kNone;
  std::string evidence;  // the cause of the verdict, in a sentence
  // Samples explain a bill and never change it. Time that was not sampled is unknown.
  std::int64_t sampled_gpu_seconds = 0;
  std::int64_t idle_gpu_seconds = 0;  // part of those sampled
  // The bounds of its quote. A run is charged at no higher rate, and for no longer.
  std::optional<Money> most_rate;
  Seconds limit{};       // the longest that it ever had; 0 if that is not known
  bool started = false;  // the broker saw it run, and not only wait
  std::string qos;

  bool operator==(const RunRecord&) const = default;
};

// Where a reader of the books has got to. Only the ledger makes sense of it.
struct Bookmark {
  int part = 0;
  std::int64_t ended = 0;
  std::int64_t row = 0;
  std::int64_t last_run = 0;
  std::int64_t last_stint = 0;
};

// What overlaps a period and the caller may see, or one page of that.
struct Books {
  std::vector<RunRecord> runs;
  std::vector<Stint> stints;
  bool whole = false;            // the caller is an admin, so nothing was left out
  std::optional<Bookmark> next;  // The last page has none.
  std::string cluster;           // Slurm's name for the broker's cluster; empty if it is not known.
};

// Adds the next page to those before it. After the last, each run stands once, in the order of the
// keys.
void add_page(Books& books, Books page);

}  // namespace capacity
