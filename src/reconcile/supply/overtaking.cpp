#include "reconcile/supply/overtaking.h"

#include <algorithm>

#include "model/slices.h"
#include "reconcile/admit/moves.h"
#include "reconcile/admit/vetting.h"
#include "reconcile/supply/pacing.h"
#include "reconcile/supply/rests.h"

namespace capacity::reconciling {
namespace {

// If Slurm has not allocated the job by then, it lacked more than a name, and others get their
// turn.
constexpr Seconds kTimeToOvertake = 90s;
// A wide job could otherwise make way for a stream of narrow ones for ever.
constexpr int kMostRestarts = 5;
// The two values above it have other meanings to Slurm.
constexpr std::uint32_t kHighestPriority = 0xfffffffd;

// One pool's exclusive partition.
struct Crowd {
  std::vector<const Need*> waiters;  // The most urgent comes first.
  const Listed* next = nullptr;      // The pending job whose turn it is.
  const Source* source = nullptr;    // The source that could serve that job.
  std::uint32_t top_priority = 0;    // The highest of all other jobs.
};

bool has_its_turn(const Listed& listed) {
  return listed.memory->overtaking && !listed.memory->overtaking->over;
}

void consider(const View& view, const Sourcing& sourcing, const Queues& queues,
              const Listed& listed, Crowd& crowd) {
  const Job& job = *listed.job;
  const auto& last = listed.memory->overtaking;
  if (!job.runnable || job.cron || job.heterogeneous || listed.memory->hold) return;
  // A higher priority would also take it past the jobs in its other partitions.
  if (listed.has_other_partitions) return;
  if (last && last->label == job.label && (last->over || view.now > last->since + kTimeToOvertake))
    return;
  if (crowd.next != nullptr && std::pair(has_its_turn(listed), job.priority) <=
                                   std::pair(has_its_turn(*crowd.next), crowd.next->job->priority))
    return;
  auto sources = allowed_sources(listed, tag_of(listed));
  if (!sources) return;
  auto waited = view.now - std::max(job.submit, job.begin);
  if (deadline_of(job, *listed.memory)) {
    const auto course = course_of(listed, *sources, view.now);
    sources = timetable_of(sourcing, course, view.now).open_at(view.now);
    waited = Seconds::max();
  }
  if (const auto* source = queues.open_source(*listed.partition->pool, *sources, waited)) {
    crowd.next = &listed;
    crowd.source = source;
  }
}

// The list is empty if the job needs no more names, and there is none if it cannot have them.
std::optional<std::vector<const Job*>> jobs_to_displace(const View& view, const Pool& pool,
                                                        const Crowd& crowd) {
  const int names = node_count(pool, Mode::kExclusive);
  int missing = crowd.next->job->node_count;
  int in_use = 0;
  for (int number = 1; number <= names; ++number) {
    const auto name = node_name(pool, Mode::kExclusive, number);
    const auto* node = view.slurm.node(name);
    if (!view.slurm.jobs_on(name).empty()) {
      ++in_use;
    } else if (node != nullptr && node->drain != Node::Drain::kAdmin) {
      --missing;
    }
  }
  for (const auto* waiter : crowd.waiters) in_use -= waiter->count;
  // The waiters keep half of the names, or a stream of other jobs would starve them.
  if (missing > 0 && 2 * in_use >= names) return std::nullopt;
  std::vector<const Job*> jobs;
  for (auto waiter = crowd.waiters.rbegin(); missing > 0 && waiter != crowd.waiters.rend();
       ++waiter) {
    const Job* job = (*waiter)->jobs.front();
    if (!can_take_back(*job) || job->heterogeneous || job->restarts >= kMostRestarts) continue;
    // Nothing would give it names again in time for its deadline.
    if ((*waiter)->last_call != Time::max()) continue;
    jobs.push_back(job);
    missing -= (*waiter)->count;
  }
  return missing > 0 ? std::nullopt : std::optional(jobs);
}

// Returns whether the job has its turn.
bool overtake(const View& view, Jobs& jobs, Effects& out, const Pool& pool, const Crowd& crowd) {
  const Job& job = *crowd.next->job;
  auto& turn = jobs.memory.edit(job.id).overtaking;
  const bool is_new = !turn || turn->label != job.label;
  const auto displaced = jobs_to_displace(view, pool, crowd);
  // Slurm gives a free name to the first job in line, whatever its source.
  const bool is_first = job.priority > crowd.top_priority;
  if (is_new && (!displaced || (displaced->empty() && is_first))) return false;
  if (is_new)
    turn = Overtaking{.label = job.label, .source = crowd.source->name, .since = view.now};
  if (!is_first) {
    out.act(UpdateJob{job.id, Change::kPriority,
                      std::min(crowd.top_priority, kHighestPriority - 1) + 1});
    return true;
  }
  if (turn->made_room || !displaced) return true;
  const auto is_settled = [&](const Job* waiter) {
    return view.now >= waiter->start + view.slurm.cluster().setup.requeue_safe_after;
  };
  if (!std::ranges::all_of(*displaced, is_settled)) return true;
  turn->made_room = true;
  for (const auto* waiter : *displaced) {
    send_back(jobs, out, *waiter, Move::Cause::kOvertaken,
              fmt::format("it only waited, and gave its nodes to a job that {} could serve at once",
                          turn->source));
  }
  return true;
}

}  // namespace

Queues::Queues(const View& view, const Scope& scope, const Fleet& fleet, const Sourcing& sourcing)
    : view_(view), sourcing_(sourcing) {
  // Otherwise jobs that wait for two queues would take each other's place for ever.
  for (const auto& [name, health] : sourcing.sources) {
    if (health.queueing) queueing_.insert(name);
  }
  for (const auto* order : scope.open_orders(fleet)) {
    if (order->stray()) continue;
    if (order->state == Order::State::kQueued) {
      queueing_.insert(order->source);
    } else if (!refuses(sourcing.sources.get(order->source))) {
      answered_soon_.insert(order->purpose);
    }
  }
}

const Source* Queues::open_source(const Pool& pool, const std::vector<std::string>& sources,
                                  Seconds waited) const {
  if (pause_of(view_.paused, pool.name) != nullptr) return nullptr;
  for (const auto& name : sources) {
    const auto* source = find_source(pool, name);
    if (queueing_.contains(name)) {
      if (waited < source->wait.value_or(Seconds::max())) return nullptr;
      continue;
    }
    const SourceState& health = sourcing_.sources.get(name);
    if (!refuses(health) && !health.disabled && why_closed(*source, health, view_.now).empty())
      return source;
  }
  return nullptr;
}

bool Queues::only_waits(const Need& need) const {
  if (need.for_window() || answered_soon_.contains(need.purpose)) return false;
  const auto waited =
      need.paced ? Seconds::max() : view_.now - sourcing_.searches.at(need.purpose).since;
  return open_source(*need.pool, need.sources, waited) == nullptr;
}

void let_jobs_overtake(const View& view, const Scope& scope, const Sourcing& sourcing,
                       const Queues& queues, const std::vector<const Need*>& unmet, Jobs& jobs,
                       Effects& out) {
  std::map<const Pool*, Crowd> crowds;
  for (const auto* need : unmet) {
    if (need->for_jobs() && need->mode == Mode::kExclusive && queues.only_waits(*need))
      crowds[need->pool].waiters.push_back(need);
  }
  std::vector<const Listed*> raised;
  const auto crowd_of = [&](const Listed& listed) {
    const bool exclusive = listed.partition && listed.partition->mode == Mode::kExclusive;
    const auto found = exclusive ? crowds.find(listed.partition->pool) : crowds.end();
    return found == crowds.end() ? nullptr : &found->second;
  };
  for (const auto& listed : scope.jobs) {
    if (listed.state != Job::State::kPending || listed.memory == nullptr) continue;
    if (has_its_turn(listed)) raised.push_back(&listed);
    if (auto* crowd = crowd_of(listed)) consider(view, sourcing, queues, listed, *crowd);
  }
  for (const auto& listed : scope.jobs) {
    if (crowds.empty()) break;
    auto* crowd = listed.state == Job::State::kEnded ? nullptr : crowd_of(listed);
    if (crowd != nullptr && crowd->next != &listed)
      crowd->top_priority = std::max(crowd->top_priority, listed.job->priority);
  }
  for (const auto& [pool, crowd] : crowds) {
    if (crowd.next != nullptr && overtake(view, jobs, out, *pool, crowd))
      std::erase(raised, crowd.next);
  }
  for (const auto* listed : raised) {
    auto& turn = *jobs.memory.edit(listed->job->id).overtaking;
    // It may have displaced the last waiter, and still needs its priority to get the name.
    if (turn.made_room && turn.label == listed->job->label &&
        view.now <= turn.since + kTimeToOvertake)
      continue;
    turn.over = true;
    // A release is how Slurm is asked to work a priority out again.
    if (!listed->job->held) out.act(UpdateJob{listed->job->id, Change::kRelease});
  }
}

}  // namespace capacity::reconciling
