#include "model/jobs.h"

namespace capacity {

std::vector<const Run*> Runs::of_job(JobId job) const {
  std::vector<const Run*> runs;
  for (auto it = runs_.lower_bound({job, Time::min()}); it != runs_.end() && it->first.job == job;
       ++it)
    runs.push_back(&it->second);
  return runs;
}

const Run& Runs::put(Run run) {
  if (const auto* old = runs_.find(key_of(run))) index(*old, false);
  Run& row = runs_.edit(key_of(run));
  index(row = std::move(run), true);
  return row;
}

void Runs::erase(const Run& run) {
  index(run, false);
  runs_.erase(RunKey(key_of(run)));
}

void Runs::index(const Run& run, bool present) {
  by_family_.mark(run.family, run, present);
  for (const auto& on : run.record.nodes) by_node_.mark(on.node, run, present);
}

}  // namespace capacity
