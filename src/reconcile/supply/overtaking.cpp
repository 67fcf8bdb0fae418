#include "reconcile/supply/overtaking.h"

#include <algorithm>

#include "model/amend.h"
#include "reconcile/admit/holds.h"
#include "reconcile/admit/terms.h"

namespace capacity::reconciling {
namespace {

// If Slurm has not allocated the job by then, it lacked more than a name, and others get their go.
constexpr Seconds kTimeToOvertake = 90s;
// The two values above it have other meanings to Slurm.
constexpr std::uint32_t kHighestPriority = 0xfffffffd;

// One pool's exclusive partition.
struct Crowd {
  std::vector<const Need*> waiters;  // most urgent first
  const Listed* next = nullptr;      // the pending job whose go it is
  const Source* source = nullptr;    // that could serve it
  std::uint32_t top_priority = 0;    // of all other jobs
};

bool has_its_go(const Listed& listed) {
  return listed.memory->overtaking && !listed.memory->overtaking->over;
}

void consider(const Pass& pass, const Queues& queues, const Listed& listed, Crowd& crowd) {
  const Job& job = *listed.job;
  const auto& last = listed.memory->overtaking;
  if (!job.runnable || job.cron || job.heterogeneous || listed.memory->hold) return;
  // A higher priority would also take it past the jobs in its other partitions.
  if (listed.has_other_partitions) return;
  if (last && last->label == job.label && (last->over || pass.now > last->since + kTimeToOvertake))
    return;
  if (crowd.next != nullptr && std::pair(has_its_go(listed), job.priority) <=
                                   std::pair(has_its_go(*crowd.next), crowd.next->job->priority))
    return;
  const auto sources = allowed_sources(listed, tag_of(listed));
  if (!sources) return;
  if (const auto* source = queues.open_source(*listed.partition->pool, *sources,
                                              pass.now - std::max(job.submit, job.begin))) {
    crowd.next = &listed;
    crowd.source = source;
  }
}

// Empty if the job needs no more names, and none if it cannot have them.
std::optional<std::vector<const Job*>> jobs_to_displace(const Pass& pass, const Pool& pool,
                                                        const Crowd& crowd) {
  const int names = node_count(pool, Mode::kExclusive);
  int missing = crowd.next->job->node_count;
  int in_use = 0;
  for (int number = 1; number <= names; ++number) {
    const auto name = node_name(pool, Mode::kExclusive, number);
    const auto* node = pass.node(name);
    if (!pass.jobs_of(name).empty()) {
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
    if (!can_take_back(*job) || job->heterogeneous) continue;
    jobs.push_back(job);
    missing -= (*waiter)->count;
  }
  return missing > 0 ? std::nullopt : std::optional(jobs);
}

// Returns whether the job has its go.
bool overtake(Pass& pass, const Pool& pool, const Crowd& crowd) {
  const Job& job = *crowd.next->job;
  auto& go = crowd.next->memory->overtaking;
  const bool is_new = !go || go->label != job.label;
  const auto displaced = jobs_to_displace(pass, pool, crowd);
  // Slurm gives a free name to the first job in line, whatever its source.
  const bool is_first = job.priority > crowd.top_priority;
  if (is_new && (!displaced || (displaced->empty() && is_first))) return false;
  if (is_new) go = Overtaking{.label = job.label, .source = crowd.source->name, .since = pass.now};
  if (!is_first) {
    pass.act({.kind = SlurmAction::Kind::kSetPriority,
              .job = job.id,
              .number = std::min(crowd.top_priority, kHighestPriority - 1) + 1});
    return true;
  }
  if (go->made_room || !displaced) return true;
  const auto is_settled = [&](const Job* waiter) {
    return pass.now >= waiter->start + pass.in.cluster->requeue_safe_after;
  };
  if (!std::ranges::all_of(*displaced, is_settled)) return true;
  go->made_room = true;
  for (const auto* waiter : *displaced) {
    auto& cause = pass.state.runs.at(waiter->run()).record.evidence;
    cause = fmt::format("it only waited, and gave its nodes to a job that {} could serve at once",
                        go->source);
    pass.log("", job_purpose(waiter->id), "requeued: " + cause);
    take_back(pass, *waiter);
  }
  return true;
}

}  // namespace

Queues::Queues(const Pass& pass) : pass_(pass) {
  // Otherwise jobs that wait for two queues would take each other's place for ever.
  for (const auto& [name, health] : pass.state.sources) {
    if (health.queueing) queueing_.insert(name);
  }
  for (const auto& [key, order] : pass.state.orders) {
    if (!order.open() || order.stray()) continue;
    const auto health = pass.state.sources.find(order.source);
    if (order.state == Order::State::kQueued) {
      queueing_.insert(order.source);
    } else if (health == pass.state.sources.end() || !refuses(health->second)) {
      answered_soon_.insert(order.purpose);
    }
  }
}

const Source* Queues::open_source(const Pool& pool, const std::vector<std::string>& sources,
                                  Seconds waited) const {
  if (pause_of(pass_.state, pool.name) != nullptr) return nullptr;
  for (const auto& name : sources) {
    const auto* source = find_source(pool, name);
    if (queueing_.contains(name)) {
      if (waited < source->wait.value_or(Seconds::max())) return nullptr;
      continue;
    }
    const auto health = pass_.state.sources.find(name);
    if (health == pass_.state.sources.end()) return source;
    const SourceState& state = health->second;
    if (!refuses(state) && !state.disabled && state.paused_until <= pass_.now) return source;
  }
  return nullptr;
}

bool Queues::only_waits(const Need& need) const {
  if (need.window != nullptr || answered_soon_.contains(need.purpose)) return false;
  const auto search = pass_.state.searches.find(need.purpose);
  const auto waited = search == pass_.state.searches.end() ? 0s : pass_.now - search->second.since;
  return open_source(*need.pool, need.sources, waited) == nullptr;
}

void let_jobs_overtake(Pass& pass, const Queues& queues, const std::vector<const Need*>& unmet) {
  std::map<const Pool*, Crowd> crowds;
  for (const auto* need : unmet) {
    if (need->mode == Mode::kExclusive && queues.only_waits(*need))
      crowds[need->pool].waiters.push_back(need);
  }
  std::vector<const Listed*> raised;
  const auto crowd_of = [&](const Listed& listed) {
    const bool exclusive = listed.partition && listed.partition->mode == Mode::kExclusive;
    const auto found = exclusive ? crowds.find(listed.partition->pool) : crowds.end();
    return found == crowds.end() ? nullptr : &found->second;
  };
  for (const auto& listed : pass.listed) {
    if (listed.state != Job::State::kPending || listed.memory == nullptr) continue;
    if (has_its_go(listed)) raised.push_back(&listed);
    if (auto* crowd = crowd_of(listed)) consider(pass, queues, listed, *crowd);
  }
  for (const auto& listed : pass.listed) {
    if (crowds.empty()) break;
    auto* crowd = listed.state == Job::State::kEnded ? nullptr : crowd_of(listed);
    if (crowd != nullptr && crowd->next != &listed)
      crowd->top_priority = std::max(crowd->top_priority, listed.job->priority);
  }
  for (const auto& [pool, crowd] : crowds) {
    if (crowd.next != nullptr && overtake(pass, *pool, crowd)) std::erase(raised, crowd.next);
  }
  for (const auto* listed : raised) {
    auto& go = *listed->memory->overtaking;
    // It may have displaced the last waiter, and still needs its priority to get the name.
    if (go.made_room && go.label == listed->job->label && pass.now <= go.since + kTimeToOvertake)
      continue;
    go.over = true;
    // A release is how Slurm is asked to work a priority out again.
    if (!listed->job->held) pass.act({.kind = SlurmAction::Kind::kRelease, .job = listed->id});
  }
}

}  // namespace capacity::reconciling
