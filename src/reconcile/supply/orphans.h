#pragma once

#include <map>
#include <string>
#include <vector>

#include "reconcile/need.h"
#include "reconcile/scope.h"

namespace capacity::reconciling {

// When a job is preempted or requeued, Slurm takes a while to allocate it or its successor. This
// says whether to keep its place in the cloud's queue, or its machines, for that while. It lives
// for one pass.
class Orphans {
 public:
  Orphans(const View& view, const Scope& scope, const Fleet& fleet, const Jobs& jobs)
      : view_(view), scope_(scope), fleet_(fleet), jobs_(jobs) {}

  // Whether a job that Slurm is about to allocate could use an open order that has no need.
  bool awaits_job(const Order& order);
  // The same for a free machine.
  bool awaits_job(const Machine& machine);

 private:
  // A job that may inherit an orphan.
  struct Heir {
    Need need;
    bool requeued = false;  // It sits out Slurm's delay, so only what it has left is kept for it.
  };

  const std::vector<Heir>& heirs_in(const std::string& pool);
  bool is_within(Time since, const Heir& heir, bool its_own) const;

  const View& view_;
  const Scope& scope_;
  const Fleet& fleet_;
  const Jobs& jobs_;
  std::map<std::string, std::vector<Heir>> heirs_;  // A pool's are listed when first asked for.
};

// The oldest order with no need that can stand in for a new one, or null.
const Order* find_orphan(const std::vector<const Order*>& orphans, const Need& need);

}  // namespace capacity::reconciling
