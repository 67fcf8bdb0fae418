#include "views/explain.h"

#include <algorithm>
#include <array>

#include "capacity/cloud_names.h"
#include "capacity/placement.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "model/charges.h"
#include "model/choosing.h"
#include "model/slices.h"
#include "views/choices.h"
#include "views/slices.h"

namespace capacity {
namespace {

Purpose purpose_behind(const State& state, const Job& job) {
  const bool is_own = job.nodes.empty() || state.sourcing.searches.contains(job_purpose(job.id));
  return is_own ? job_purpose(job.id) : node_purpose(job.nodes.front());
}

// Whether what is known against a run is what ended it. A GPU's error can be long past.
bool ended_by_evidence(const Run& run) {
  return !run.record.evidence.empty() && (run.outcome == "NODE_FAIL" || run.outcome == "REQUEUED");
}

std::string why_pending(const Job& job, const Run* last, bool ours) {
  // Slurm calls a cloud node that is between two machines DOWN or DRAINED.
  auto text = fmt::format("Job {} is {} in Slurm ({}).", job.label, job.held ? "held" : "pending",
                          ours && job.runnable && job.slurm_reason.find("DOWN") != std::string::npos
                              ? "no node that it can use is free"
                              : job.slurm_reason);
  if (ours) text += " Nothing is ordered until Slurm allocates it.";
  if (last != nullptr && ended_by_evidence(*last)) {
    text += fmt::format(" {} because {}.", last->started ? "Its last run ended" : "It was requeued",
                        last->record.evidence);
  }
  if (job.launch_failed) text += fmt::format(" `scontrol release {}` tries again.", job.label);
  return text;
}

std::string why_running(const State& state, const Job& job, const Run* run) {
  const bool suspended = job.slurm_state == "SUSPENDED";
  if (run != nullptr && run->stranded) {
    return fmt::format(
        "Job {} was suspended while it waited for machines, and gets none until it is resumed.",
        job.label);
  }
  std::vector<std::string> names;
  const Machine* first = nullptr;
  for (const auto& node : job.nodes) {
    const auto* machine = state.fleet.serving(node);
    if (machine == nullptr) continue;
    names.push_back(machine->id.name);
    if (first == nullptr || machine->lease_end < first->lease_end) first = machine;
  }
  auto text = fmt::format("Job {} is {}", job.label, suspended ? "suspended" : "running");
  if (first == nullptr) return text + fmt::format(" in partition {}.", job.partition);
  text += fmt::format(" on {} from {}, leased until {}.", one_line(join(names, ", ")),
                      first->stint.source, format_time(first->lease_end));
  if (job.start + job.limit > first->lease_end) {
    text += " Its time limit runs past that, and the machine will be ended under it.";
  }
  if (run != nullptr && !run->restarted_for.empty())
    text += fmt::format(" It was started again because {}.", run->restarted_for);
  if (run != nullptr && !run->record.evidence.empty())
    text += fmt::format(" During this run, {}.", run->record.evidence);
  return text;
}

std::string why_waiting(const State& state, const Job& job, const Run* run, Time now) {
  const auto reason = describe(wait_of(state, job));
  if (reason.empty() && job.held) {
    return fmt::format("Job {0} is held, and gets no machine until `scontrol release {0}`.",
                       job.label);
  }
  auto text = fmt::format("Job {} has waited {} {}.", job.label,
                          roughly(now - (run != nullptr ? run->allocated : job.start)),
                          reason.empty() ? "for its nodes to come up" : reason);
  if (const auto details = details_of(wait_of(state, job)); !details.empty())
    text += '\n' + details;
  for (const auto* machine : state.fleet.claimed_by(purpose_behind(state, job))) {
    if (machine->state != Machine::State::kBooting || machine->said.empty()) continue;
    text += fmt::format("\nMachine {} is up, and not ready: {}.", machine->id.name, machine->said);
    break;
  }
  if (const auto& loss = state.jobs.memory.get(job.id).last_loss; !loss.empty())
    text += fmt::format("\nIts last run ended because {}.", loss);
  return text;
}

// The cloud's words are long, so the attempts leave out those that `detail` has given.
std::vector<Attempt> without_repeats(std::vector<Attempt> attempts, const std::string& detail) {
  for (auto& attempt : attempts) {
    const auto words = attempt.outcome.find(": ");
    if (words != std::string::npos &&
        detail.find(attempt.outcome.substr(words)) != std::string::npos)
      attempt.outcome.resize(words);
  }
  return attempts;
}

std::string why_ended(const Run& run) {
  const auto& cause =
      run.ending.empty() && ended_by_evidence(run) ? run.record.evidence : run.ending;
  auto text = fmt::format("Job {} has ended{}{}.", run.label,
                          run.outcome.empty() ? "" : " (" + run.outcome + ")",
                          cause.empty() ? "" : ": " + cause);
  // What did not end it matters only if it may explain a failure, or changes the bill.
  if (cause.empty() && !run.record.evidence.empty() &&
      (run.outcome == "FAILED" || run.record.verdict != Verdict::kNone)) {
    text += fmt::format("\nThe broker saw that {}.", run.record.evidence);
  }
  return text;
}

// Empty unless machines are kept after that run.
std::string describe_kept(const Config& config, const State& state, const Run& run) {
  for (const auto* machine : state.fleet.earmarked("")) {
    if (machine->earmark->after != run.record.key) continue;
    return fmt::format(
        "\nIts machines are kept for {}, who pays {} an hour for them, until {}; `scapacity "
        "release` ends that.",
        run.user, format_money(run.per_hour, config.currency),
        format_time(machine->earmark->until));
  }
  return "";
}

// Empty if the quote says what the job can cost.
std::string describe_new_quote(const Pricing& pricing, const Job& job) {
  const auto restated = quote_as_it_stands(pricing, job);
  if (!restated) return "";
  const auto most = format_money(restated->most, pricing.config.currency);
  switch (restated->cause) {
    case Restated::Cause::kNoQuote: break;
    case Restated::Cause::kSize:
      return fmt::format("With the size that it now has, that is {}. ", most);
    case Restated::Cause::kTimeLimit:
      return fmt::format("With the time limit that it now has, that is {}. ", most);
    case Restated::Cause::kPayer:
      return fmt::format("At the rate for its account and QOS, that is {}. ", most);
  }
  return fmt::format("As it stands, a run costs at most {}. ", most);
}

// The quote and the cost so far. Either of `job` and `run` may be null, and `run` may be an earlier
// one.
std::string describe_cost(const Config& config, const State& state, const SlurmSetup& slurm,
                          const Job* job, const Run* run, Time now) {
  const auto money = [&](Money amount) { return format_money(amount, config.currency); };
  const auto quote = job == nullptr ? std::nullopt : quote_of(state.jobs.memory.get(job->id));
  const auto quoted = quote ? quote->most : run != nullptr ? run->quoted : std::nullopt;
  std::string text =
      quoted ? fmt::format("\nIt was quoted at most {} a run. ", money(*quoted)) : "\n";

  if (job != nullptr && job->state != Job::State::kEnded)
    text += describe_new_quote({config, state.jobs.memory.get(job->id), payer_of(*job, slurm), now},
                               *job);

  const bool is_over = job == nullptr || job->state == Job::State::kEnded;
  const bool is_current = run != nullptr && (is_over || !run->ended);
  if (run != nullptr && run->started) {
    const char* which = is_current ? "This run" : "Its last run";
    text += is_free(*run)
                ? fmt::format("{} is not charged, as the fault was the site's.", which)
                : fmt::format("{} {} about {}{}.", which, run->ended ? "cost" : "has cost",
                              money(charged_so_far(*run, now)), run->ended ? "" : " so far");
  } else {
    text += is_over ? "It never started, so nothing is billed for this run."
                    : "Nothing is billed until it starts.";
  }
  if (run != nullptr && run->restarts > 0)
    text += fmt::format(" `sbill --job {}` adds up all its runs.", run->label);
  return run == nullptr ? text : text + describe_kept(config, state, *run);
}

}  // namespace

const Wait& wait_of(const State& state, const Job& job) {
  static const Wait for_check{Wait::Kind::kCheck};
  const auto* warm = job.nodes.empty() ? nullptr : state.fleet.serving(job.nodes.front());
  if (warm != nullptr && warm->health.checking) return for_check;
  return state.sourcing.searches.get(purpose_behind(state, job)).wait;
}

const Job* find_job(const State& state, const Reading& slurm, const std::string& label) {
  const auto interest = [&](const Job& job) {
    constexpr std::array kByState{2, 3, 1, 0};  // These are in the order of Job::State.
    return std::pair(kByState.at(static_cast<std::size_t>(job.state)),
                     wait_of(state, job).kind != Wait::Kind::kSiblings);
  };
  const auto number =
      parse_count(std::string_view(label).substr(0, label.find_first_of("_+"))).value_or(0);
  const JobId id{static_cast<std::uint32_t>(number > UINT32_MAX ? 0 : number)};
  const bool is_bare = parse_count(label).has_value();
  const Job* best = nullptr;
  for (const auto* job : slurm.family(id)) {
    if (job->label == label) return job;
    // A task that has yet to start is listed with the others, as "42_[3-9]".
    const bool stands_for_it = is_bare || (contains(label, '_') && job->label.ends_with(']'));
    if (stands_for_it && (best == nullptr || interest(*job) > interest(*best))) best = job;
  }
  return best == nullptr && is_bare ? slurm.job(id) : best;
}

bool gate_may_open(const State& state, const Cluster& cluster, JobId id, int restarts) {
  const auto found = cluster.jobs.find(id);
  if (found == cluster.jobs.end()) return true;
  const Job& job = found->second;
  if (job.state != Job::State::kWaiting || job.restarts != restarts) return true;
  const auto* run = state.jobs.runs.all().find(job.run());
  // A job in a partition that we do not know is not ours to stop.
  return run != nullptr && (run->may_start || run->record.pool.empty()) &&
         std::ranges::all_of(job.nodes, [&](const std::string& name) {
           const auto node = cluster.nodes.find(name);
           return node == cluster.nodes.end() || node->second.power == Node::Power::kUp;
         });
}

Explanation explain(const Config& config, const State& state, const SlurmSetup& slurm,
                    const Job* job, const Run* run, Time now) {
  Explanation why{.job = job != nullptr ? job->label : run->label};
  if (run != nullptr) why.attempts = run->attempts;
  const JobMemory& memory = state.jobs.memory.get(job == nullptr ? JobId{} : job->id);
  const bool is_pending = job != nullptr && job->state == Job::State::kPending;
  const bool in_pool = job != nullptr && first_cloud_partition(config, job->partition);
  const bool ours =
      in_pool || (run != nullptr && !run->record.pool.empty()) || (is_pending && bursts(memory));
  const auto& hold = memory.hold;
  if (job == nullptr || job->state == Job::State::kEnded) {
    why.state = "ended";
    if (!memory.ending.empty()) {
      why.text = fmt::format("Job {} has ended: {}.", why.job, memory.ending);
    } else if (run == nullptr || (job != nullptr && run->record.key != job->run())) {
      why.text =
          fmt::format("Job {} ended ({}) {}.", job->label, job->slurm_state,
                      run == nullptr ? "before Slurm allocated it, so nothing was ordered or billed"
                                     : "after it had been requeued");
      if (run == nullptr) return why;
    } else {
      why.text = why_ended(*run);
    }
  } else if (hold) {
    why.state = "held";
    why.text = fmt::format("Job {} is {}: {}.", job->label, hold->seen ? "held" : "being held",
                           hold->reason);
  } else if (job->state == Job::State::kPending) {
    why.state = job->held ? "held" : "pending";
    why.text = why_pending(*job, run, in_pool && !memory.choosing.first_tried);
  } else if (job->state == Job::State::kRunning) {
    why.state = job->slurm_state == "SUSPENDED" ? "suspended" : "running";
    why.text = why_running(state, *job, run);
    if (run != nullptr) why.text += describe_next(state, *job, *run);
  } else {
    why.state = job->held ? "held" : "waiting";
    why.text = why_waiting(state, *job, run, now);
    if (const auto* search = state.sourcing.searches.find(purpose_behind(state, *job))) {
      why.expected = expected_end(search->wait);
      why.attempts = without_repeats(search->attempts, details_of(search->wait));
    }
  }
  if (!hold && (is_pending || (job != nullptr && job->state == Job::State::kWaiting)))
    why.text += describe_choices(config, state, *job, now);
  if (job != nullptr && resumable_of(memory) != nullptr) {
    // Its first line sums it up, and the rest come after what is happening to it now.
    const auto whole = describe_slices(config, state, *job, run, now);
    const auto rest = std::min(whole.find('\n'), whole.size());
    why.text = fmt::format("{}\n{}{}{}", whole.substr(0, rest), why.text, whole.substr(rest),
                           run == nullptr ? "" : describe_kept(config, state, *run));
    return why;
  }
  if (job != nullptr && job->deadline && job->state == Job::State::kWaiting) {
    why.text += fmt::format(
        "\nIf it started now, it would be {}. It asks the cheapest source for as long as that "
        "allows.",
        describe_slack(*job->deadline, job->limit, now));
  }
  why.text +=
      ours ? describe_cost(config, state, slurm, job, run, now)
           : fmt::format("\nIt has no cloud machine. `sbill --job {}` shows what it is charged.",
                         why.job);
  return why;
}

std::string sum_up_family(const Config& config, const State& state, const Reading& slurm,
                          JobId family, Time now) {
  std::map<std::string, std::int64_t> counts;
  std::int64_t members = 0;
  bool heterogeneous = false;
  for (const auto* member : slurm.family(family)) {
    const Job& job = *member;
    const auto bracket = job.label.find('[');
    const auto tasks =
        bracket == std::string::npos ? 1 : count_array_tasks(job.label.substr(bracket));
    constexpr std::array kWords{"pending", "waiting for machines", "running"};
    counts[job.state == Job::State::kEnded || job.slurm_state == "SUSPENDED"
               ? lower(job.slurm_state)
           : job.held ? "held"
                      : kWords.at(static_cast<std::size_t>(job.state))] += tasks;
    members += tasks;
    heterogeneous = job.heterogeneous;
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [word, count] : counts) parts.push_back(fmt::format("{} {}", count, word));
  Money cost = state.jobs.spent.get(family);
  for (const auto* run : state.jobs.runs.of_family(family))
    cost += run->ended ? Money{} : charged_so_far(*run, now);
  return fmt::format("{} {} has {}: {}. Together they have cost about {} so far.",
                     heterogeneous ? "Job" : "Array", family.value,
                     counted(members, heterogeneous ? "component" : "task"), join(parts, ", "),
                     format_money(cost, config.currency));
}

}  // namespace capacity
