#include <algorithm>

#include "capacity/text.h"
#include "core/reconcile/pass.h"

// Slurm lists a job for MinJobAge after its end, so one that vanishes before we have seen it end
// is suspect. Only after an outage is it likely to have ended.
namespace capacity::reconciling {
namespace {

constexpr Seconds kTimeToReappear = 10s;

// Slurm ends such a wait by itself, so this cannot blind us for good.
bool waits_for_unlisted_job(const Cluster& cluster, const Metered& on) {
  const auto node = cluster.nodes.find(on.node);
  return node != cluster.nodes.end() && node->second.busy &&
         node->second.power != Node::Power::kUp &&
         std::ranges::none_of(cluster.jobs, [&](const auto& entry) {
           return contains(entry.second.nodes, on.node) && entry.second.allocated();
         });
}

// Both maps are in the order of job ids, and walking them together is far quicker than searching.
template <class Map, class Id, class Visit>
void for_each_unlisted(const Map& known, const Cluster& cluster, Id id_of, Visit visit) {
  auto listed = cluster.jobs.begin();
  for (const auto& [key, value] : known) {
    while (listed != cluster.jobs.end() && listed->first < id_of(key)) ++listed;
    if (listed == cluster.jobs.end() || listed->first != id_of(key)) visit(value);
  }
}

}  // namespace

bool doubt_job_list(State& state, const Cluster& cluster, Time now) {
  bool missing = false;
  bool certain = false;
  for_each_unlisted(state.runs, cluster, std::mem_fn(&RunKey::job), [&](const Run& run) {
    if (run.ended) return;
    missing = true;
    certain = certain || (!run.started && !run.record.nodes.empty() &&
                          waits_for_unlisted_job(cluster, run.record.nodes.front()));
  });
  for_each_unlisted(state.jobs, cluster, std::identity{},
                    [&](const JobMemory& memory) { missing = missing || memory.hold; });
  state.jobs_missing = missing ? std::optional(state.jobs_missing.value_or(now)) : std::nullopt;
  return missing && (now < *state.jobs_missing + kTimeToReappear || certain);
}

}  // namespace capacity::reconciling
