#include "reconcile/admit/limits.h"

#include <algorithm>

#include "model/slices.h"

namespace capacity::reconciling {
namespace {

Seconds minutes_up(Seconds time) {
  return std::max<Seconds>(std::chrono::ceil<std::chrono::minutes>(time), 1min);
}

Seconds minutes_down(Seconds time) {
  return std::max<Seconds>(std::chrono::floor<std::chrono::minutes>(time), 1min);
}

void set_limit(Effects& out, const Job& job, Seconds limit) {
  out.act(UpdateJob{job.id, Change::kLimitInMinutes, static_cast<std::uint32_t>(limit / 1min)});
}

// Every one of the sources can serve it.
Seconds least_slice(const Listed& listed, const std::vector<std::string>& sources, Seconds left) {
  const Partition& partition = *listed.partition;
  Seconds longest = kLongestDuration;
  for (const auto& name : sources)
    longest = std::min(longest, longest_served(partition, *find_source(*partition.pool, name)));
  return std::min(minutes_up(left), shortest_slice(longest, warning_of(*listed.memory)));
}

}  // namespace

Seconds longest_served(const Partition& partition, const Source& source) {
  const Pool& pool = *partition.pool;
  const auto* set = warm_set(pool, partition.mode);
  const auto longest = longest_limit(pool, source).value_or(Seconds::max());
  return set == nullptr ? longest : std::min(longest, longest_limit(pool, *set));
}

Seconds longest_run(const Listed& listed, const Source& source) {
  if (resumable_of(*listed.memory) == nullptr) return listed.job->limit;
  return std::min(minutes_up(work_before(*listed.memory)),
                  longest_served(*listed.partition, source));
}

void size_need(const Listed& listed, const std::vector<std::string>& sources, Time now,
               Need& need) {
  const Job& job = *listed.job;
  const bool is_exclusive = listed.partition->mode == Mode::kExclusive;
  need.limit = job.limit;
  if (resumable_of(*listed.memory) != nullptr) {
    const auto left = work_left_at(*listed.memory, listed.run, now);
    need.least = least_slice(listed, sources, left);
    need.limit = is_exclusive ? minutes_up(left) : *need.least;
    if (job.state == Job::State::kRunning) need.limit += warning_of(*listed.memory) + kTimeToArrive;
  } else if (is_exclusive && job.least_time > 0s && !job.cron) {
    need.least = std::min(job.least_time, job.limit);
  }
}

bool fit_to_lease(const View& view, const Fleet& fleet, const Listed& listed,
                  const Purpose& purpose, Effects& out) {
  const Job& job = *listed.job;
  const bool is_resumable = resumable_of(*listed.memory) != nullptr;
  if (!is_resumable && (job.least_time == 0s || job.cron)) return true;
  const auto& claimed = fleet.claimed_by(purpose);
  std::vector<const Machine*> machines(claimed.begin(), claimed.end());
  for (const auto& node : job.nodes) {
    if (const auto* machine = fleet.serving(node)) machines.push_back(machine);
  }
  if (machines.empty()) return true;
  const Machine& first = *std::ranges::min(machines, {}, &Machine::lease_end);
  const auto margin = margin_at_join(*listed.partition->pool);
  const auto room = first.lease_end - margin - view.now;
  const auto longest = longest_run(listed, view.source(first.stint.source));
  const auto wanted = minutes_down(std::min(longest, room));
  // Once the machine has joined, the few seconds until the job starts come out of the margin.
  const auto allowed = first.serves() ? minutes_down(std::min(longest, room + margin / 2)) : wanted;
  if ((wanted <= job.limit && job.limit <= allowed) || wanted < job.least_time) return true;
  set_limit(out, job, wanted);
  return false;
}

void reset_pending_limit(const Listed& listed, const std::vector<std::string>& sources,
                         Effects& out) {
  const Job& job = *listed.job;
  if (job.restarts == 0 || resumable_of(*listed.memory) == nullptr) return;
  // With a short one it can share a warm machine that is well into its lease.
  const auto least = least_slice(listed, sources, work_before(*listed.memory));
  if (job.limit > least) set_limit(out, job, least);
}

}  // namespace capacity::reconciling
