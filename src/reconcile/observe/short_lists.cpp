#include <algorithm>

#include "reconcile/observe/runs.h"

// Slurm lists a job for MinJobAge after its end, so one that vanishes before we have seen it end
// is suspect. Only after an outage is it likely to have ended.
namespace capacity::reconciling {
namespace {

constexpr Seconds kTimeToReappear = 10s;

// Slurm ends such a wait by itself, so this cannot blind us for good.
bool waits_for_unlisted_job(const Reading& slurm, const Metered& on) {
  const auto* node = slurm.node(on.node);
  return node != nullptr && node->busy && !node->up() && slurm.jobs_on(on.node).empty();
}

}  // namespace

bool doubt_job_list(const View& view, const Scope& scope, const Jobs& jobs,
                    std::optional<Time>& missing_since) {
  bool missing = std::ranges::any_of(scope.unlisted,
                                     [&](JobId id) { return jobs.memory.at(id).hold.has_value(); });
  bool certain = false;
  for (const auto* run : scope.earlier_runs) {
    if (run->ended || view.slurm.job(run->record.key.job) != nullptr) continue;
    missing = true;
    certain = certain || (!run->started && !run->record.nodes.empty() &&
                          waits_for_unlisted_job(view.slurm, run->record.nodes.front()));
  }
  missing_since = missing ? std::optional(missing_since.value_or(view.now)) : std::nullopt;
  return missing && (view.now < *missing_since + kTimeToReappear || certain);
}

}  // namespace capacity::reconciling
