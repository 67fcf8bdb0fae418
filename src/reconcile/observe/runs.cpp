#include <algorithm>

#include "capacity/text.h"
#include "model/charges.h"
#include "pricing/spending.h"
#include "reconcile/pass.h"
#include "reconcile/supply/standby.h"

// Follows each run from allocation to its end.
namespace capacity::reconciling {
namespace {

// A node's last records, and the machine that served it, may still refer to a run that has ended.
constexpr Seconds kEndedRunKept = 2min;
// A message reaches a job's output only once its script has been started.
constexpr Seconds kTimeToOpenOutput = 2s;

// A job in a partition of the site's own can be given our nodes too, and pays for them.
std::optional<Partition> partition_of(const Pass& pass, const Job& job) {
  if (const auto partition = find_partition(pass.config, job.partition)) return partition;
  const bool ours =
      std::ranges::all_of(job.nodes, [&](const auto& name) { return pass.node(name) != nullptr; });
  return ours ? partition_of_node(pass.config, job.nodes.front()) : std::nullopt;
}

void note_size(Run& run, const Job& job) {
  run.tres = job.tres;
  run.gpus = job.gpus;
  run.node_count = static_cast<int>(job.nodes.size());
}

Run open_run(const Pass& pass, const Job& job) {
  Run run{.record = {.key = job.run()},
          .label = job.label,
          .family = job.family,
          .restarts = job.restarts,
          .uid = job.uid,
          .user = job.user,
          .account = job.account,
          .partition = job.partition,
          .allocated = std::min(job.start, pass.now)};
  note_size(run, job);
  if (const auto partition = partition_of(pass, job)) {
    run.record.pool = partition->pool->name;
    run.record.mode = partition->mode;
  }
  for (const auto& node : job.nodes) run.record.nodes.push_back({.node = node});
  return run;
}

void price_run(const Pass& pass, Run& run, const Job& job, const JobMemory& memory) {
  const auto* source = find_source(pass.config, run.record.source);
  if (source == nullptr) return;
  const Partition partition{find_pool(pass.config, source->pool), run.record.mode};
  const auto price =
      price_on(pass.config, partition, *source, allocation_of(job), job.limit, memory, job.start);
  run.per_hour = price.per_hour;
  run.ceiling = price.most;
  run.record.most_rate = quote_of(memory).value_or(price).rate;
}

// Slurm shows a start time also for a job that ended while it waited, so the machines must agree.
void note_start(Pass& pass, Run& run, const Listed& listed) {
  const Job& job = *listed.job;
  if (run.started || run.stranded || job.state == Job::State::kWaiting) return;
  if (job.state == Job::State::kEnded && !run.ending.empty()) return;
  // A job that is completing lists only the nodes that have yet to finish, which may be none.
  for (const auto& metered : run.record.nodes) {
    if (run.record.pool.empty()) break;
    const auto& name = metered.node;
    const auto* node = pass.node(name);
    run.stranded =
        job.was_suspended && node != nullptr && node->power != Node::Power::kUp && job.allocated();
    const auto served = pass.serving.find(name);
    const Machine* machine = served == pass.serving.end() ? nullptr : served->second;
    const bool had_it = machine != nullptr && machine->since <= job.start &&
                        machine->run.value_or(job.run()) == job.run();
    if (run.stranded || (!had_it && job.state == Job::State::kEnded)) return;
    if (machine != nullptr) run.record.source = machine->stint.source;
  }
  run.started = job.start;
  if (run.record.pool.empty()) {
    run.per_hour = site_run_per_hour(pass.config, run, job.start);
    return;
  }
  auto& memory = pass.state.jobs[job.id];
  price_run(pass, run, job, memory);
  memory.failed_boots = 0;
  if (memory.last_loss.empty()) return;
  run.restarted_for = std::exchange(memory.last_loss, "");
  run.notice =
      Notice{run.record.nodes.front().node, job.id, job.restarts, pass.now + kTimeToOpenOutput,
             fmt::format("job {} was started again, because {}", job.label, run.restarted_for)};
}

// A job can hand back nodes, or with --no-kill lose some, and go on.
void follow_resize(Pass& pass, Run& run, const Job& job) {
  const auto has = [&](const std::string& node) { return contains(job.nodes, node); };
  if (job.resized && job.slurm_state != "NODE_FAIL" && !run.lost_nodes.empty() &&
      std::ranges::none_of(run.lost_nodes, has)) {
    run.lost_nodes.clear();
    const auto faulty = [](const auto& entry) { return !entry.second.fault.empty(); };
    if (std::ranges::none_of(run.usage.nodes, faulty)) run.record.verdict = Verdict::kNone;
    auto& memory = pass.state.jobs[job.id];
    memory.hurry = false;
    memory.last_loss.clear();
  }
  const auto nodes = std::ssize(job.nodes);
  const bool has_shrunk = job.allocated() && nodes < run.node_count;
  // A job may shrink and end between two passes.
  if (has_shrunk || (job.resized && job.state == Job::State::kEnded)) {
    for (const auto& metered : run.record.nodes) {
      if (has(metered.node) || pass.node(metered.node) == nullptr) continue;
      auto& memory = pass.state.nodes[metered.node];
      memory.miscounted = memory.blocked = true;
    }
  }
  if (!has_shrunk) return;
  if (run.started) {
    const Money kept{run.per_hour.micros * nodes / run.node_count};
    run.on_dropped_nodes += cost_of(run.per_hour - kept, 1, std::max(pass.now - *run.started, 0s));
    run.per_hour = kept;
  } else {
    std::erase_if(run.record.nodes, [&](const Metered& on) { return !has(on.node); });
  }
  note_size(run, job);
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
  if (run.outcome == "COMPLETED") {
    const auto health = pass.state.sources.find(run.record.source);
    if (health != pass.state.sources.end()) health->second.failed_launches = 0;
  }
  if (is_free(run)) return;
  pass.state.spent[run.family] += charged_so_far(run, at);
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
  if (!listed.partition && !listed.borrows) return;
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
  follow_resize(pass, run, job);
  note_start(pass, run, listed);
  if (listed.memory != nullptr) {
    if (const auto quote = quote_of(*listed.memory)) run.quoted = quote->most;
  }
  // An owner can lower the limit at any time, which must not make the past free.
  if (run.started && !run.record.pool.empty())
    run.record.limit = std::max(run.record.limit, job.limit);
  if (job.state == Job::State::kEnded) close_run(pass, run, job.end, job.slurm_state);
}

void forget_departed(Pass& pass) {
  // Budgets count a run from here until a tally has it.
  const Time counted = pass.in.spending ? pass.in.spending->until : pass.now;
  std::set<RunKey> old;
  for (const auto* run : pass.earlier_runs) {
    if (run->ended && counted - *run->ended > kEndedRunKept) old.insert(run->record.key);
  }
  // The cloud may yet say that it preempted their machine.
  for (const auto& [id, machine] : pass.state.machines) {
    if (old.empty()) break;
    if (machine.run) old.erase(*machine.run);
    if (machine.state == Machine::State::kGone) continue;
    for (const auto& key : machine.last_runs) old.erase(key);
  }
  std::erase_if(pass.earlier_runs, [&](const Run* run) { return old.contains(run->record.key); });
  for (const auto& key : old) pass.state.runs.erase(key);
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

void give_verdict(Pass& pass, Run& run, Verdict verdict, const std::string& evidence) {
  const auto before = charged_so_far(run, pass.now);
  run.record.verdict = verdict;
  run.record.evidence = evidence;
  if (run.ended) pass.state.spent[run.family] += charged_so_far(run, pass.now) - before;
}

void note_loss(Pass& pass, Run& run, const Machine& machine, Verdict verdict,
               const std::string& what) {
  if (!run.ended) run.lost_nodes.push_back(machine.node);
  if (run.record.verdict != Verdict::kNone) return;
  give_verdict(pass, run, verdict, what);
  auto& memory = pass.state.jobs[run.record.key.job];
  const auto* job = pass.job(run.record.key.job);
  memory.hurry = !run.ended || job == nullptr || !job->allocated();
  if (run.started) memory.last_loss = what;
  if (verdict == Verdict::kPreempted) ++memory.preemptions[machine.stint.source];
  pass.alert("machine-lost", machine.name, fmt::format("job {}: {}", run.label, what));
}

void track_runs(Pass& pass) {
  forget_departed(pass);
  for (auto& listed : pass.listed) {
    read_comment(pass, listed);
    pass.a_launch_failed =
        pass.a_launch_failed || (listed.state == Job::State::kPending && listed.job->launch_failed);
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
