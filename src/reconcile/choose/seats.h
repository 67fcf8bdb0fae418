#pragma once

#include <map>
#include <optional>
#include <vector>

#include "reconcile/effects.h"
#include "reconcile/scope.h"

namespace capacity::reconciling {

// What one partition has left for jobs that are elsewhere, once its own have had their turn. It
// lives for one pass, and hands each seat out once.
class Seats {
 public:
  // From the best to the worst.
  enum class Kind {
    kReady,    // on a warm machine that is up
    kComing,   // on one that is on its way
    kAwaited,  // on one that only waits for its cloud
    kEmpty,    // on a node name with no machine
  };

  Seats(const View& view, const Fleet& fleet, const Sourcing& sourcing, const Jobs& jobs,
        const Effects& out, const Partition& partition);

  // The best that a job of that size and time limit could have.
  std::optional<Kind> best_for(const Allocation& size, Seconds limit) const;
  // Takes such a seat. If it is an empty one, the rest of its machine `becomes` that kind.
  bool take(Kind kind, const Allocation& size, Seconds limit, Kind becomes = Kind::kComing);
  // Whether any of the partition's own pending jobs has no seat.
  bool overflows() const { return overflow_ > 0; }
  void note_one_leaves() { --overflow_; }

 private:
  struct Berth {
    Kind kind;
    std::int64_t parts = 0;  // How much of the machine is free, as a Share counts it.
    Seconds longest{};       // The longest time limit that it can serve.
  };

  std::int64_t parts_of(const Allocation& size) const;
  bool holds(const Berth& berth, const Allocation& size, Seconds limit) const;
  void seat_own_jobs(const View& view, const Jobs& jobs);

  Partition partition_;
  int empty_ = 0;
  std::vector<Berth> berths_;
  int overflow_ = 0;
};

// From when on a search counts as having no machines in sight, unless it has news before then.
Time stalls_at(const Search& search);

}  // namespace capacity::reconciling
