#include "reconcile/observe/runs.h"

#include <algorithm>
#include <utility>

#include "capacity/text.h"
#include "model/charges.h"
#include "model/slices.h"
#include "pricing/spending.h"
#include "reconcile/observe/checks.h"
#include "reconcile/supply/budget.h"
#include "reconcile/supply/standby.h"

namespace capacity::reconciling {
namespace {

// A node's last records, and the machine that served it, may still refer to a run that has ended.
constexpr Seconds kEndedRunKept = 2min;
// A job can be missing from a short list, and would come back as a new one.
constexpr int kSweepsToForget = 10;
constexpr Seconds kJustNow = 30s;
// A message reaches a job's output only once its script has been started.
constexpr Seconds kTimeToOpenOutput = 2s;

void note_size(Run& run, const Job& job) {
  run.tres = job.tres;
  run.gpus = job.gpus;
  run.node_count = static_cast<int>(job.nodes.size());
}

void note_pool(Run& run, const std::optional<Partition>& partition) {
  if (!partition) return;
  run.record.pool = partition->pool->name;
  run.record.mode = partition->mode;
}

// What the job is told in its output.
std::string words_at_start(const Run& run, const Job& job, const JobMemory& memory) {
  std::vector<std::string> parts;
  if (!run.restarted_for.empty())
    parts.push_back("was started again, because " + run.restarted_for);
  const auto deadline = resumable_of(memory) != nullptr ? deadline_of(job, memory) : std::nullopt;
  if (deadline && job.start + work_before(memory) > *deadline) {
    parts.push_back(
        fmt::format("will be {} late for its --deadline if it needs all its --time, and goes on",
                    format_duration(job.start + work_before(memory) - *deadline)));
  }
  return parts.empty() ? "" : fmt::format("job {} {}", job.label, join(parts, "; it "));
}

struct RunTracker {
  const View& view;
  Fleet& fleet;
  Jobs& jobs;
  Sourcing& sourcing;
  Nodes& nodes;
  Effects& out;

  // A job in a partition of the site's own can be given our nodes too, and pays for them.
  std::optional<Partition> partition_of(const Job& job) const {
    if (const auto partition = find_partition(view.config, job.partition)) return partition;
    const bool ours = std::ranges::all_of(
        job.nodes, [&](const auto& name) { return view.slurm.node(name) != nullptr; });
    return ours ? partition_of_node(view.config, job.nodes.front()) : std::nullopt;
  }

  const Run& open_run(const Job& job) {
    Run run{.record = {.key = job.run()},
            .label = job.label,
            .family = job.family,
            .restarts = job.restarts,
            .uid = job.uid,
            .user = job.user,
            .account = job.account,
            .partition = job.partition,
            .qos = job.qos,
            .allocated = std::min(job.start, view.now)};
    note_size(run, job);
    note_pool(run, partition_of(job));
    for (const auto& node : job.nodes) run.record.nodes.push_back({.node = node});
    return jobs.runs.put(std::move(run));
  }

  void price_run(Run& run, const Job& job, const JobMemory& memory) const {
    const auto* source = find_source(view.config, run.record.source);
    if (source == nullptr) return;
    const Partition partition{find_pool(view.config, source->pool), run.record.mode};
    auto pricing = view.pricing(job, memory);
    pricing.now = job.start;
    const auto price = price_on(pricing, partition, *source, allocation_of(job), job.limit);
    run.per_hour = price.per_hour;
    run.ceiling = price.most;
    run.record.most_rate = most_rate_of(pricing, partition, job.limit).value_or(price.rate);
  }

  // Whether the machine may have run a job that has ended. If Slurm has been waiting for the node
  // since, or still is, only the node's meter can say so.
  bool may_have_run(const Run& run, const Metered& metered, const Machine& machine) const {
    if (machine.run.value_or(key_of(run)) != key_of(run)) return false;
    const auto* node = view.slurm.node(metered.node);
    return metered.opened || node == nullptr || !(node->waits() || node->timed_out);
  }

  // Slurm shows a start time also for a job that ended while it waited, so the machines must agree.
  void note_start(Run& run, const Job& job) {
    if (job.state == Job::State::kEnded && !run.ending.empty()) return;
    // A job that is completing lists only the nodes that have yet to finish, which may be none.
    for (const auto& metered : run.record.nodes) {
      if (run.record.pool.empty()) break;
      const auto* node = view.slurm.node(metered.node);
      run.stranded = job.was_suspended && node != nullptr && !node->up() && job.allocated();
      const auto* machine = fleet.serving(metered.node);
      const bool had_it =
          machine != nullptr && machine->since <= job.start && may_have_run(run, metered, *machine);
      if (run.stranded || (!had_it && job.state == Job::State::kEnded)) return;
      if (machine != nullptr) run.record.source = machine->stint.source;
    }
    run.started = start_after_check(view, fleet, run, job);
    if (run.record.pool.empty()) {
      run.per_hour =
          site_run_per_hour(view.config, run, job.start, view.slurm.cluster().setup.cluster);
      return;
    }
    auto& memory = jobs.memory.edit(job.id);
    price_run(run, job, memory);
    memory.failed_boots = 0;
    run.restarted_for = std::exchange(memory.last_loss, "");
    const auto words = words_at_start(run, job, memory);
    if (words.empty()) return;
    run.notice = JobMessage{run.record.nodes.front().node, job.id, job.restarts,
                            view.now + kTimeToOpenOutput, words};
  }

  // The loss of its machine did not end it after all, so it is charged as usual.
  void undo_loss(const Run& run) {
    if (run.lost_nodes.empty()) return;
    Run& survivor = jobs.runs.edit(run);
    survivor.lost_nodes.clear();
    survivor.stopped.reset();
    const auto faulty = [](const auto& entry) { return !entry.second.fault.empty(); };
    if (std::ranges::none_of(run.usage.nodes, faulty)) survivor.record.verdict = Verdict::kNone;
    auto& memory = jobs.memory.edit(run.record.key.job);
    memory.move.reset();
    memory.last_loss.clear();
  }

  // A job can hand back nodes, or with --no-kill lose some, and go on.
  void follow_resize(const Run& run, const Job& job) {
    const auto has = [&](const std::string& node) { return contains(job.nodes, node); };
    if (job.resized && job.slurm_state != "NODE_FAIL" && std::ranges::none_of(run.lost_nodes, has))
      undo_loss(run);
    const auto count = std::ssize(job.nodes);
    const bool has_shrunk = job.allocated() && count < run.node_count;
    // A job may shrink and end between two passes.
    if (has_shrunk || (job.resized && job.state == Job::State::kEnded)) {
      for (const auto& metered : run.record.nodes) {
        if (has(metered.node) || view.slurm.node(metered.node) == nullptr) continue;
        auto& memory = nodes.memory.edit(metered.node);
        memory.miscounted = memory.blocked = true;
      }
    }
    if (!has_shrunk) return;
    Run next = run;
    if (run.started) {
      next.per_hour = {run.per_hour.micros * count / run.node_count};
      next.on_dropped_nodes +=
          cost_of(run.per_hour - next.per_hour, 1, std::max(view.now - *run.started, 0s));
    } else {
      std::erase_if(next.record.nodes, [&](const Metered& on) { return !has(on.node); });
    }
    note_size(next, job);
    jobs.runs.put(std::move(next));
  }

  void keep_machines(const Run& run) {
    const auto* pool = find_pool(view.config, run.record.pool);
    const auto* source = find_source(view.config, run.record.source);
    if (pool == nullptr || source == nullptr || run.record.mode != Mode::kExclusive) return;
    const auto& tag = jobs.memory.get(run.record.key.job).tag;
    const auto asked = tag ? tag->keep : 0s;
    const bool failed_early =
        run.outcome == "FAILED" && *run.ended - *run.started <= pool->early_failure;
    const auto keep = failed_early ? time_kept(*pool, *source, asked) : asked;
    if (*run.ended + keep <= view.now) return;
    const Earmark earmark{.uid = run.uid,
                          .user = run.user,
                          .account = run.account,
                          .after = run.record.key,
                          .from = *run.ended,
                          .until = *run.ended + keep};
    bool kept = false;
    for (const auto& metered : run.record.nodes) {
      const auto* machine = fleet.serving(metered.node);
      // A window's machine is held anyway.
      if (machine == nullptr || machine->run != run.record.key || machine->earmark) continue;
      fleet.update(*machine, [&](Machine& next) { next.earmark = earmark; });
      kept = true;
    }
    if (kept) jobs.spent.edit(run.family) += cost_of(run.per_hour, 1, keep);
  }

  void close_run(const Run& run, Time at, std::string outcome) {
    Run& closed = jobs.runs.edit(run);
    closed.ended = at;
    closed.outcome = std::move(outcome);
    if (!run.started || run.record.pool.empty()) return;
    if (run.outcome == "COMPLETED")
      sourcing.sources.set(run.record.source, &SourceState::failed_launches, 0);
    if (is_free(run)) return;
    jobs.spent.edit(run.family) += charged_so_far(run, at);
    const bool goes_on = is_to_go_on(run, jobs.memory.get(run.record.key.job), run.record.limit);
    if (run.record.verdict == Verdict::kNone && !goes_on) keep_machines(run);
  }

  // A job can be missing from a short list, so its nodes must show that it has gone.
  bool nodes_are_free_of(const Run& run) const {
    return std::ranges::none_of(run.record.nodes, [&](const Metered& metered) {
      const auto* node = view.slurm.node(metered.node);
      return node != nullptr && node->busy && view.slurm.jobs_on(metered.node).empty();
    });
  }

  // When several of a job's nodes fail at once, Slurm 22.05 restarts it under the same submit time.
  // The new run takes the place of the last in sacct, and so in the ledger.
  void replace_overwritten_run(const Job& job, const Run& run) {
    if (!job.allocated() || job.restarts <= run.restarts) return;
    open_run(job);
    if (job.gpus == 0) return;
    out.alert(
        "gpu-leak", "job " + job.label,
        fmt::format("Slurm did not finish requeueing job {}, and will not free its GPUs on {}; "
                    "run `scontrol reconfigure` once it has ended",
                    job.label, join(job.nodes, ", ")));
  }

  void read_tag(Listed& listed) {
    const Job& job = *listed.job;
    if (listed.state == Job::State::kEnded) {
      if (listed.memory != nullptr && listed.memory->hold) jobs.memory.edit(job.id).hold.reset();
      // While we were away, its node may have sent it the signal on which it left.
      const bool may_go_on = listed.memory != nullptr && resumable_of(*listed.memory) != nullptr;
      if (!may_go_on) return;
    }
    if (!listed.partition && !listed.borrows && listed.memory == nullptr &&
        (listed.state != Job::State::kPending || !may_burst(job.admin_comment)))
      return;
    if (listed.memory == nullptr) listed.memory = &jobs.memory.edit(job.id);
    if (listed.memory->tag && !view.in.touched.jobs.contains(job.id)) return;
    auto tag = find_tag(job.admin_comment);
    if (const auto sent = view.in.tags.find(job.id);
        !tag && !listed.memory->tag && sent != view.in.tags.end())
      tag = sent->second;
    const auto& known = listed.memory->tag;
    if (!tag) tag = known;
    if (!tag) return;
    const auto* choice =
        listed.partition ? find_choice(*tag, listed.partition->pool->name) : nullptr;
    if (choice != nullptr) tag = with_choice(*tag, *choice);
    // A quote that was accepted in place of the tag's is no use once that has changed.
    if (known && known->quote != tag->quote)
      jobs.memory.set(job.id, &JobMemory::quote, std::optional<Quote>());
    jobs.memory.set(job.id, &JobMemory::tag, std::move(tag));
  }

  void follow_run(Listed& listed) {
    const Job& job = *listed.job;
    if (listed.run == nullptr) {
      if (job.nodes.empty()) return;
      listed.run = &open_run(job);
      note_demand(view, sourcing, job.partition);
    }
    const Run& run = *listed.run;
    replace_overwritten_run(job, run);
    // A user whose name could not be looked up at first is known by number until it can.
    if (run.user != job.user) jobs.runs.edit(run).user = job.user;
    if (run.ended) return;
    // An operator can change it, and sacct then shows the new one for the whole run.
    if (run.qos != job.qos) jobs.runs.edit(run).qos = job.qos;
    // Its pool may have come into the config while it waited.
    if (listed.partition && run.record.pool.empty() && !run.started)
      note_pool(jobs.runs.edit(run), listed.partition);
    follow_resize(run, job);
    if (!run.started && !run.stranded && job.state != Job::State::kWaiting)
      note_start(jobs.runs.edit(run), job);
    const auto quote = listed.memory == nullptr || run.record.pool.empty()
                           ? std::nullopt
                           : quote_of(*listed.memory);
    if (quote && run.quoted != quote->most) jobs.runs.edit(run).quoted = quote->most;
    // It has its bounds while it waits, since we may be away when it starts.
    if (quote && !run.started) {
      const auto rate = listed.partition ? most_rate_of(view.pricing(job, *listed.memory),
                                                        *listed.partition, job.limit)
                                         : quote->rate;
      if (run.record.most_rate != rate) jobs.runs.edit(run).record.most_rate = rate;
    }
    // An owner can lower the limit at any time, which must not make the past free.
    if (!run.record.pool.empty() &&
        (run.started ? job.limit > run.record.limit : job.limit != run.record.limit))
      jobs.runs.edit(run).record.limit = job.limit;
    // After an outage, we can hear of a machine's end before we hear that its job had finished.
    if (job.slurm_state == "COMPLETED") undo_loss(run);
    if (job.state == Job::State::kEnded) close_run(run, job.end, job.slurm_state);
  }

  // Slurm has forgotten the job while we were away. If all its machines had joined, it has run.
  void assume_start(const Run& run) {
    Time start = run.allocated;
    for (const auto& metered : run.record.nodes) {
      const auto* machine = fleet.serving(metered.node);
      if (machine == nullptr || !may_have_run(run, metered, *machine)) return;
      start = std::max(start, machine->since);
    }
    if (run.ending.empty()) jobs.runs.edit(run).started = start;
  }

  void close_if_left(const Run& run) {
    if (const auto* job = view.slurm.job(run.record.key.job)) {
      close_run(run, std::min(job->submit, view.now), "REQUEUED");
    } else if (nodes_are_free_of(run)) {
      if (!run.started) assume_start(run);
      // Only sacct can now say whether it was still running when its machine went.
      if (run.record.verdict == Verdict::kSiteFault) undo_loss(run);
      close_run(run, view.now, "");
    }
  }

  void count_absences(const Scope& scope) {
    const auto before = std::exchange(jobs.absences, {});
    const auto count = [&](JobId id) {
      if (view.slurm.job(id) == nullptr)
        jobs.absences[id] = before.contains(id) ? before.at(id) + 1 : 1;
    };
    for (const auto id : scope.unlisted) count(id);
    for (const auto* run : scope.earlier_runs) count(run->record.key.job);
    for (const auto& [family, amount] : jobs.spent) {
      if (view.slurm.family(family).empty()) count(family);
    }
  }

  bool has_left(JobId id) const {
    return jobs.absences.contains(id) && jobs.absences.at(id) >= kSweepsToForget;
  }

  void forget_old_runs(Scope& scope, Outlook& outlook) {
    std::set<RunKey> old;
    for (const auto* run : scope.earlier_runs) {
      const JobId id = run->record.key.job;
      if (run->ended && view.now - *run->ended > kEndedRunKept &&
          (has_left(id) || view.slurm.job(id) != nullptr))
        old.insert(run->record.key);
    }
    // The cloud may yet say that it preempted their machine.
    for (const auto& [id, machine] : fleet.machines()) {
      if (old.empty()) return;
      if (machine.run) old.erase(*machine.run);
      if (machine.state == Machine::State::kGone) continue;
      for (const auto& key : machine.last_runs) old.erase(key);
      // A kept machine is charged on its run's terms.
      if (machine.earmark && machine.earmark->after) old.erase(*machine.earmark->after);
    }
    std::erase_if(scope.earlier_runs,
                  [&](const Run* run) { return old.contains(run->record.key); });
    for (const auto& key : old) {
      count_until_tallied(view, jobs.runs.all().at(key), outlook);
      jobs.runs.erase(jobs.runs.all().at(key));
    }
  }

  void forget_departed_jobs(const Scope& scope) {
    const auto all_ended = [](const auto& runs) {
      return std::ranges::all_of(runs, [](const Run* run) { return run->ended.has_value(); });
    };
    for (const auto id : scope.unlisted) {
      if (has_left(id) && all_ended(jobs.runs.of_job(id))) jobs.memory.erase(id);
    }
    jobs.spent.erase_if([&](JobId family, Money) {
      return has_left(family) && view.slurm.family(family).empty() &&
             all_ended(jobs.runs.of_family(family));
    });
  }
};

}  // namespace

std::vector<const Run*> recent_runs(const Runs& runs, const std::string& node, Time now) {
  std::vector<const Run*> recent;
  for (const auto* run : runs.on_node(node)) {
    if (!run->ended || now - *run->ended <= kJustNow) recent.push_back(run);
  }
  return recent;
}

void give_verdict(Jobs& jobs, const Run& run, Verdict verdict, const std::string& evidence,
                  Time now) {
  const auto before = charged_so_far(run, now);
  auto& record = jobs.runs.edit(run).record;
  record.verdict = verdict;
  record.evidence = evidence;
  if (run.ended) jobs.spent.edit(run.family) += charged_so_far(run, now) - before;
}

void track_runs(const View& view, Scope& scope, State& state, Effects& out) {
  RunTracker tracker{view, state.fleet, state.jobs, state.sourcing, state.nodes, out};
  if (scope.sweep) {
    tracker.count_absences(scope);
    tracker.forget_old_runs(scope, state.outlook);
    tracker.forget_departed_jobs(scope);
  }
  for (auto& listed : scope.jobs) {
    tracker.read_tag(listed);
    if (listed.state != Job::State::kPending) tracker.follow_run(listed);
  }
  for (const auto* run : scope.earlier_runs) {
    if (!run->ended) tracker.close_if_left(*run);
  }
}

}  // namespace capacity::reconciling
