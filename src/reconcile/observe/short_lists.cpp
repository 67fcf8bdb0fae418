#include <algorithm>

#include "reconcile/pass.h"

// Slurm lists a job for MinJobAge after its end, so one that vanishes before we have seen it end
// is suspect. Only after an outage is it likely to have ended.
namespace capacity::reconciling {
namespace {

constexpr Seconds kTimeToReappear = 10s;

// Slurm ends such a wait by itself, so this cannot blind us for good.
bool waits_for_unlisted_job(const Pass& pass, const Metered& on) {
  const auto* node = pass.node(on.node);
  return node != nullptr && node->busy && node->power != Node::Power::kUp &&
         pass.jobs_of(on.node).empty();
}

}  // namespace

bool doubt_job_list(Pass& pass) {
  bool missing = std::ranges::any_of(
      pass.unlisted, [&](JobId id) { return pass.state.jobs.at(id).hold.has_value(); });
  bool certain = false;
  for (const auto* run : pass.earlier_runs) {
    if (run->ended || pass.job(run->record.key.job) != nullptr) continue;
    missing = true;
    certain = certain || (!run->started && !run->record.nodes.empty() &&
                          waits_for_unlisted_job(pass, run->record.nodes.front()));
  }
  auto& since = pass.state.jobs_missing;
  since = missing ? std::optional(since.value_or(pass.now)) : std::nullopt;
  return missing && (pass.now < *since + kTimeToReappear || certain);
}

}  // namespace capacity::reconciling
