#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "capacity/views.h"

namespace capacity {
namespace {

const Search* search_of(const State& state, const Job& job) {
  auto found = state.searches.find(job_purpose(job.id));
  if (found == state.searches.end() && !job.nodes.empty()) {
    found = state.searches.find(node_purpose(job.nodes.front()));
  }
  return found == state.searches.end() ? nullptr : &found->second;
}

std::string roughly(Seconds duration) {
  return format_duration(duration < 2min ? duration
                                         : std::chrono::floor<std::chrono::minutes>(duration));
}

std::string why_pending(const Job& job, const Run* last, bool ours) {
  auto text = fmt::format("Job {} is {} in Slurm ({}).", job.label, job.held ? "held" : "pending",
                          job.slurm_reason);
  if (ours) text += " Nothing is ordered or billed until Slurm allocates it.";
  if (last != nullptr && !last->record.evidence.empty()) {
    text += fmt::format(" Its last run ended because {}.", last->record.evidence);
  }
  return text;
}

std::string why_running(const State& state, const Job& job) {
  std::vector<std::string> names;
  const Machine* first = nullptr;
  for (const auto& [id, machine] : state.machines) {
    if (!contains(job.nodes, machine.node)) continue;
    names.push_back(machine.name);
    if (first == nullptr || machine.lease_end < first->lease_end) first = &machine;
  }
  if (first == nullptr) return fmt::format("Job {} is running.", job.label);
  return fmt::format("Job {} is running on {} from {}, leased until {}.{}", job.label,
                     one_line(join(names, ", ")), first->stint.source,
                     format_time(first->lease_end),
                     job.start + job.limit > first->lease_end
                         ? " Its time limit runs past that, and the machine will be ended under it."
                         : "");
}

std::string why_ended(const State& state, const Run& run) {
  const auto& cause = run.ending.empty() ? run.record.evidence : run.ending;
  auto text = fmt::format("Job {} has ended{}{}.", run.label,
                          run.outcome.empty() ? "" : " (" + run.outcome + ")",
                          cause.empty() ? "" : ": " + cause);
  if (!run.started && !run.record.pool.empty()) text += " It never started, so nothing is billed.";
  for (const auto& [id, machine] : state.machines) {
    if (!machine.earmark || machine.earmark->after != run.record.key) continue;
    return text + fmt::format(
                      " Its machines are kept for {}, who pays for them, until {}; `scapacity "
                      "release` ends that.",
                      run.user, format_time(machine.earmark->until));
  }
  return text;
}

}  // namespace

std::string wait_reason(const State& state, const Job& job) {
  const auto* search = search_of(state, job);
  return search == nullptr ? "" : search->reason;
}

bool gate_may_open(const Cluster& cluster, JobId id, int restarts) {
  const auto found = cluster.jobs.find(id);
  if (found == cluster.jobs.end()) return true;
  const Job& job = found->second;
  return job.state != Job::State::kWaiting || job.restarts != restarts ||
         std::ranges::all_of(job.nodes, [&](const std::string& name) {
           const auto node = cluster.nodes.find(name);
           return node == cluster.nodes.end() || node->second.power == Node::Power::kUp;
         });
}

Explanation explain(const Config& config, const State& state, const Job* job, const Run* run,
                    Time now) {
  Explanation why{.job = job != nullptr ? job->label : run->label};
  if (run != nullptr) why.attempts = run->attempts;
  if (job == nullptr || job->state == Job::State::kEnded) {
    why.state = "ended";
    why.text = run != nullptr ? why_ended(state, *run)
                              : fmt::format(
                                    "Job {} ended ({}) before Slurm allocated it, so nothing "
                                    "was ordered or billed.",
                                    job->label, job->slurm_state);
    return why;
  }
  const auto memory = state.jobs.find(job->id);
  if (memory != state.jobs.end() && memory->second.hold) {
    why.state = "held";
    why.text = fmt::format("Job {} is held: {}. Nothing is billed while it is held.", job->label,
                           memory->second.hold->reason);
  } else if (job->state == Job::State::kPending) {
    why.state = job->held ? "held" : "pending";
    why.text = why_pending(*job, run, find_partition(config, job->partition).has_value());
  } else if (job->state == Job::State::kRunning) {
    why.state = "running";
    why.text = why_running(state, *job);
  } else {
    const auto reason = wait_reason(state, *job);
    why.state = "waiting";
    why.text =
        fmt::format("Job {} has waited {} {}.\nNothing is billed until it starts.", job->label,
                    roughly(now - (run != nullptr ? run->allocated : job->start)),
                    reason.empty() ? "for its nodes to come up" : reason);
    if (const auto* search = search_of(state, *job)) {
      why.expected = search->expected;
      why.attempts = search->attempts;
    }
  }
  return why;
}

}  // namespace capacity
