#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "reconcile/pass.h"

// Jobs that only wait for one source hold a pool's node names and its room. They must not keep out
// a job that another source could serve now.
namespace capacity::reconciling {

// Which sources make their orders wait, as they stand when this is made.
class Queues {
 public:
  explicit Queues(const Pass& pass);

  // The source that would be asked next and is not known to make orders wait, or null. A source
  // whose queue has others in it is passed over only once its `wait` has been `waited`.
  const Source* open_source(const Pool& pool, const std::vector<std::string>& sources,
                            Seconds waited) const;
  // Whether a need has no prospect but to wait.
  bool only_waits(const Need& need) const;

 private:
  const Pass& pass_;
  std::set<std::string> queueing_;   // sources
  std::set<Purpose> answered_soon_;  // those with an order that is in no queue
};

// Gives one pending job of each pool the first claim on a node name, and frees names for it by
// requeueing the least urgent jobs that only wait. `unmet` is most urgent first.
void let_jobs_overtake(Pass& pass, const Queues& queues, const std::vector<const Need*>& unmet);

}  // namespace capacity::reconciling
