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
  // A job that found its machine running was never admitted, which is what sets a ceiling.
  if (run.ceiling == Money{} && !run.record.pool.empty()) {
    run.ceiling = cost_of(run.per_hour, 1, job.limit);
  }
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
  const auto cost = cost_of(run.per_hour, 1, at - *run.started);
  // Of a job that Slurm has forgotten, we know only that it ended within its limit.
  const bool unseen = run.outcome.empty() && run.ceiling > Money{};
  pass.state.spent[run.family] += unseen ? std::min(cost, run.ceiling) : cost;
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
void replace_overwritten_run(Pass& pass, const Job& job, Run& run) {
  if (!job.allocated() || job.restarts <= run.restarts) return;
  run = open_run(pass, job);
  if (job.gpus == 0) return;
  pass.alert(
      "gpu-leak", "job " + job.label,
      fmt::format("Slurm did not finish requeueing job {}, and will not free its GPUs on {}; "
                  "run `scontrol reconfigure` once it has ended",
                  job.label, join(job.nodes, ", ")));
}

void read_comment(Pass& pass, Listed& listed) {
  const std::string& comment = listed.job->admin_comment;
  if (listed.state == Job::State::kEnded) {
    if (listed.memory != nullptr) listed.memory->hold.reset();
    return;
  }
  listed.noted = comment.find('[') != std::string::npos;
  if (!listed.partition) return;
  if (listed.memory == nullptr) listed.memory = &pass.state.jobs[listed.id];
  auto& memory = *listed.memory;
  const auto hash = std::hash<std::string>{}(comment);
  if (std::exchange(memory.comment.hash, hash) != hash) {
    if (auto tag = find_tag(comment)) memory.tag = std::move(tag);
  }
  if (memory.tag) return;
  const auto sent = pass.in.tags.find(listed.id);
  if (sent != pass.in.tags.end()) memory.tag = sent->second;
}

void follow_run(Pass& pass, Listed& listed) {
  const Job& job = *listed.job;
  if (listed.run == nullptr) {
    if (job.nodes.empty()) return;
    listed.run = &pass.state.runs.emplace(job.run(), open_run(pass, job)).first->second;
    note_demand(pass, job.partition);
  }
  Run& run = *listed.run;
  replace_overwritten_run(pass, job, run);
  if (run.ended) return;
  note_start(pass, run, job);
  if (job.state == Job::State::kEnded) close_run(pass, run, job.end, job.slurm_state);
}

void forget_departed(Pass& pass) {
  // Budgets count a run from here until a tally has it.
  const Time counted = pass.in.spending ? pass.in.spending->until : pass.now;
  std::erase_if(pass.earlier_runs, [&](const Run* run) {
    return run->ended && counted - *run->ended > kEndedRunKept &&
           pass.state.runs.erase(RunKey(run->record.key)) > 0;
  });
  std::set<JobId> departed;  // families
  for (const auto& [family, spent] : pass.state.spent) {
    if (pass.job(family) == nullptr) departed.insert(family);
  }
  for (const auto& listed : pass.listed) {
    if (!departed.empty()) departed.erase(listed.job->family);
  }
  std::set<JobId> open;
  for (const auto* run : pass.earlier_runs) {
    if (run->ended) continue;
    open.insert(run->record.key.job);
    departed.erase(run->family);
  }
  for (const auto id : pass.unlisted) {
    if (!open.contains(id)) pass.state.jobs.erase(id);
  }
  for (const auto family : departed) pass.state.spent.erase(family);
}

}  // namespace

void track_runs(Pass& pass) {
  forget_departed(pass);
  for (auto& listed : pass.listed) {
    read_comment(pass, listed);
    if (listed.state != Job::State::kPending) follow_run(pass, listed);
  }
  for (auto* run : pass.earlier_runs) {
    if (run->ended) continue;
    if (const auto* job = pass.job(run->record.key.job)) {
      close_run(pass, *run, std::min(job->submit, pass.now), "REQUEUED");
    } else if (nodes_are_free_of(pass, *run)) {
      close_run(pass, *run, pass.now, "");
    }
  }
}

}  // namespace capacity::reconciling
