#include "reconcile/supply/orphans.h"

#include <algorithm>

#include "reconcile/admit/vetting.h"

namespace capacity::reconciling {
namespace {

// Slurm offers a name again only after SuspendTimeout and its next scans.
constexpr Seconds kTimeForName = 30s;
// Slurm lets a requeued job start again once its credential has expired, by default after 2 min.
constexpr Seconds kRequeueDelay = 150s;

bool sits_out_requeue(const Listed& listed, Time now) {
  const Job& job = *listed.job;
  if (listed.run != nullptr && listed.run->stranded) return job.allocated();
  return job.state == Job::State::kPending && !job.held && job.restarts > 0 &&
         job.begin <= now + kRequeueDelay;
}

}  // namespace

const std::vector<Orphans::Heir>& Orphans::heirs_in(const std::string& pool) {
  const auto [heirs, is_new] = heirs_.try_emplace(pool);
  if (!is_new) return heirs->second;
  auto candidates = pending_jobs(view_, jobs_, *find_pool(view_.config, pool));
  for (const auto& listed : scope_.jobs) {
    if (listed.state == Job::State::kRunning && listed.run != nullptr && listed.run->stranded &&
        listed.partition && listed.partition->pool->name == pool)
      candidates.push_back(listed);
  }
  for (const auto& listed : candidates) {
    if (listed.memory == nullptr || listed.memory->hold) continue;
    const Job& job = *listed.job;
    const bool requeued = sits_out_requeue(listed, view_.now);
    if (!requeued && !job.runnable) continue;
    heirs->second.push_back({{.kind = Need::Kind::kJobs,
                              .purpose = job_purpose(job.id),
                              .pool = listed.partition->pool,
                              .mode = listed.partition->mode,
                              .count = job.node_count,
                              .limit = job.limit,
                              .sources = tag_of(listed).sources,
                              .jobs = {&job}},
                             requeued});
  }
  return heirs->second;
}

bool Orphans::is_within(Time since, const Heir& heir, bool its_own) const {
  const auto for_name = since + view_.config.slurm.suspend_timeout + kTimeForName;
  if (heir.requeued && its_own) return view_.now <= for_name + kRequeueDelay;
  return heir.need.jobs.front()->runnable && view_.now <= for_name;
}

bool Orphans::awaits_job(const Order& order) {
  return std::ranges::any_of(heirs_in(order.pool), [&](const Heir& heir) {
    // An order for a warm node does not say which jobs it was for.
    const bool its_own = heir.need.mode != Mode::kExclusive || order.purpose == heir.need.purpose;
    return suits(order, heir.need) && is_within(order.orphaned.value_or(view_.now), heir, its_own);
  });
}

bool Orphans::awaits_job(const Machine& machine) {
  const Order& order = fleet_.order_of(machine);
  if (!machine.served() && !order.orphaned) return false;
  const Time since = machine.served() ? machine.since : *order.orphaned;
  return std::ranges::any_of(heirs_in(order.pool), [&](const Heir& heir) {
    const Job& job = *heir.need.jobs.front();
    const bool exclusive = heir.need.mode == Mode::kExclusive;
    // The job that preempted it may have used the machine in between.
    const bool its_own = !exclusive || order.purpose == heir.need.purpose ||
                         std::ranges::count(machine.last_runs, job.id, &RunKey::job) > 0;
    // A warm machine that has been let go must not come straight back.
    if (machine.served() && !exclusive) return false;
    if (!is_within(since, heir, its_own)) return false;
    Need later = heir.need;
    if (heir.requeued) later.limit += std::max(job.begin - view_.now, 0s);
    return fits(view_, fleet_, machine, later);
  });
}

const Order* find_orphan(const std::vector<const Order*>& orphans, const Need& need) {
  if (!need.for_jobs() && need.kind != Need::Kind::kBid) return nullptr;
  const Order* oldest = nullptr;
  for (const auto* order : orphans) {
    // A place in another source's queue could keep the need from the one that it prefers.
    if (!order->open() || !order->orphaned || !suits(*order, need) ||
        order->source != need.sources.front())
      continue;
    if (oldest == nullptr || order->created < oldest->created) oldest = order;
  }
  return oldest;
}

}  // namespace capacity::reconciling
