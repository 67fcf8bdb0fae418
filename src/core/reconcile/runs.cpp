#include <algorithm>

#include "capacity/text.h"
#include "core/reconcile/pass.h"
#include "core/reconcile/spending.h"
#include "core/reconcile/standby.h"

// Follows each run from allocation to its end.
namespace capacity::reconciling {
namespace {

// A node's last records, and the machine that served it, may still refer to a run that has ended.
constexpr Seconds kEndedRunKept = 2min;

Run open_run(const Pass& pass, const Job& job) {
  Run run{.record = {.key = job.run()},
          .label = job.label,
          .family = job.family,
          .restarts = job.restarts,
          .uid = job.uid,
          .user = job.user,
          .account = job.account,
          .partition = job.partition,
          .tres = job.tres,
          .gpus = job.gpus,
          .allocated = std::min(job.start, pass.now)};
  if (const auto partition = find_partition(pass.config, job.partition)) {
    run.record.pool = partition->pool->name;
    run.record.mode = partition->mode;
  }
  for (const auto& node : job.nodes) run.record.nodes.push_back({.node = node});
  return run;
}

// Slurm shows a start time also for a job that ended while it waited, so the machines must agree.
void note_start(Pass& pass, Run& run, const Job& job) {
  if (run.started || job.state == Job::State::kWaiting) return;
  for (const auto& node : job.nodes) {
    if (run.record.pool.empty()) break;
    const auto served = pass.serving.find(node);
    const Machine* machine = served == pass.serving.end() ? nullptr : served->second;
    const bool had_it = machine != nullptr && machine->since <= job.start &&
                        machine->run.value_or(job.run()) == job.run();
    if (!had_it && job.state == Job::State::kEnded) return;
    if (machine == nullptr) continue;
    run.record.source = machine->stint.source;
    const int units = run.record.mode == Mode::kSemiStatic ? job.gpus : machine->stint.gpus;
    run.per_hour += cost_of(machine->stint.rate, std::max(units, 1), 1h);
  }
  if (run.record.pool.empty()) run.per_hour = site_run_per_hour(pass.config, run, job.start);
  run.started = job.start;
  if (const auto memory = pass.state.jobs.find(job.id); memory != pass.state.jobs.end()) {
    memory->second.failed_boots = 0;
  }
}

void keep_machines(Pass& pass, const Run& run) {
  const auto* pool = find_pool(pass.config, run.record.pool);
  const auto* source = find_source(pass.config, run.record.source);
  if (pool == nullptr || source == nullptr || run.record.mode != Mode::kExclusive) return;
  const auto& tag = pass.state.jobs[run.record.key.job].tag;
  const auto asked = tag ? tag->keep : 0s;
  const bool failed_early =
      run.outcome == "FAILED" && *run.ended - *run.started <= pool->early_failure;
  const auto keep = failed_early ? time_kept(*pool, *source, asked) : asked;
  if (*run.ended + keep <= pass.now) return;
  bool kept = false;
  for (const auto& metered : run.record.nodes) {
    const auto served = pass.serving.find(metered.node);
    if (served == pass.serving.end() || served->second->run != run.record.key) continue;
    if (served->second->earmark) continue;  // a window's, which holds it anyway
    served->second->earmark = Earmark{.uid = run.uid,
                                      .user = run.user,
                                      .account = run.account,
                                      .after = run.record.key,
                                      .from = *run.ended,
                                      .until = *run.ended + keep};
    kept = true;
  }
  if (kept) pass.state.spent[run.family] += cost_of(run.per_hour, 1, keep);
}

void close_run(Pass& pass, Run& run, Time at, std::string outcome) {
  run.ended = at;
  run.outcome = std::move(outcome);
  if (!run.started || run.record.pool.empty()) return;
  if (run.record.verdict == Verdict::kSiteFault || run.outcome == "NODE_FAIL") return;
  pass.state.spent[run.family] += cost_of(run.per_hour, 1, at - *run.started);
  if (run.record.verdict == Verdict::kNone) keep_machines(pass, run);
}

// A job can be missing from a short list, so its nodes must show that it has gone.
bool nodes_are_free_of(const Pass& pass, const Run& run) {
  return std::ranges::none_of(run.record.nodes, [&](const Metered& metered) {
    const auto* node = pass.node(metered.node);
    return node != nullptr && node->busy && pass.jobs_of(metered.node).empty();
  });
}

// When several of a job's nodes fail at once, Slurm 22.05 restarts it under the same submit time.
// The new run takes the place of the last in sacct, and so in the ledger.
void drop_overwritten_run(Pass& pass, const Job& job) {
  const auto last = pass.state.runs.find(job.run());
  if (last == pass.state.runs.end() || !job.allocated() || job.restarts <= last->second.restarts) {
    return;
  }
  pass.state.runs.erase(last);
  if (job.gpus == 0) return;
  pass.alert(
      "gpu-leak", "job " + job.label,
      fmt::format("Slurm did not finish requeueing job {}, and will not free its GPUs on {}; "
                  "run `scontrol reconfigure` once it has ended",
                  job.label, join(job.nodes, ", ")));
}

void remember_tag(Pass& pass, const Job& job) {
  if (job.state == Job::State::kEnded) {
    const auto memory = pass.state.jobs.find(job.id);
    if (memory != pass.state.jobs.end()) memory->second.hold.reset();
    return;
  }
  if (!find_partition(pass.config, job.partition)) return;
  auto& memory = pass.state.jobs[job.id];
  if (auto tag = find_tag(job.admin_comment)) {
    memory.tag = std::move(tag);
  } else if (const auto sent = pass.in.tags.find(job.id); sent != pass.in.tags.end()) {
    if (!memory.tag) memory.tag = sent->second;
  }
}

void forget_departed(Pass& pass) {
  std::set<JobId> families;
  for (const auto& [id, job] : pass.in.cluster->jobs) families.insert(job.family);
  std::erase_if(pass.state.runs, [&](const auto& entry) {
    const Run& run = entry.second;
    const auto* job = pass.job(entry.first.job);
    // Budgets count it from here until a tally has it.
    const Time counted = pass.in.spending ? pass.in.spending->until : pass.now;
    return run.ended && counted - *run.ended > kEndedRunKept &&
           (job == nullptr || job->run() != entry.first);
  });
  std::set<JobId> open;
  for (const auto& [key, run] : pass.state.runs) {
    if (run.ended) continue;
    open.insert(key.job);
    families.insert(run.family);
  }
  std::erase_if(pass.state.jobs, [&](const auto& entry) {
    return pass.job(entry.first) == nullptr && !open.contains(entry.first);
  });
  std::erase_if(pass.state.spent,
                [&](const auto& entry) { return !families.contains(entry.first); });
}

}  // namespace

void track_runs(Pass& pass) {
  forget_departed(pass);
  for (const auto& [id, job] : pass.in.cluster->jobs) {
    remember_tag(pass, job);
    drop_overwritten_run(pass, job);
    if (job.state == Job::State::kPending) continue;
    auto known = pass.state.runs.find(job.run());
    if (known == pass.state.runs.end()) {
      if (job.nodes.empty()) continue;
      known = pass.state.runs.emplace(job.run(), open_run(pass, job)).first;
      note_demand(pass, job.partition);
    }
    Run& run = known->second;
    if (run.ended) continue;
    note_start(pass, run, job);
    if (job.state == Job::State::kEnded) close_run(pass, run, job.end, job.slurm_state);
  }
  for (auto& [key, run] : pass.state.runs) {
    if (run.ended) continue;
    const auto* job = pass.job(key.job);
    if (job != nullptr && job->run() != key) {
      close_run(pass, run, std::min(job->submit, pass.now), "REQUEUED");
    } else if (job == nullptr && nodes_are_free_of(pass, run)) {
      close_run(pass, run, pass.now, "");
    }
  }
}

}  // namespace capacity::reconciling
