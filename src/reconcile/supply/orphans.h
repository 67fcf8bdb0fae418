#pragma once

#include <optional>
#include <vector>

#include "reconcile/pass.h"

namespace capacity::reconciling {

// When a job is preempted or requeued, Slurm takes a while to allocate it or its successor. This
// keeps its place in the cloud's queue, or its machines, for that while. It lives for one pass.
class Orphans {
 public:
  explicit Orphans(Pass& pass) : pass_(pass) {}

  // Whether a job that Slurm is about to allocate could use an open order that has no need.
  bool awaits_job(const Order& order);
  // The same for a free machine.
  bool awaits_job(const Machine& machine);

 private:
  struct Heir {
    Need need;
    bool requeued = false;  // so it sits out Slurm's delay, and only its own leavings are kept
  };

  const std::vector<Heir>& heirs();
  bool is_within(Time since, const Heir& heir, bool its_own) const;

  Pass& pass_;
  std::optional<std::vector<Heir>> heirs_;  // made if asked for
};

// The oldest order with no need that can stand in for a new one, or null.
Order* find_orphan(const std::vector<Order*>& orphans, const Need& need);

}  // namespace capacity::reconciling
