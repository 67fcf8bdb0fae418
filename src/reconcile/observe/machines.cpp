#include <algorithm>
#include <array>

#include "capacity/text.h"
#include "model/charges.h"
#include "reconcile/admit/holds.h"
#include "reconcile/pass.h"
#include "reconcile/supply/standby.h"

// A machine's life from boot to release, apart from who gets it.
namespace capacity::reconciling {
namespace {

using Power = Node::Power;

// After the broker starts, machines that were ready all along need a moment to find it.
constexpr Seconds kTimeToCheckIn = 1min;
// A loss is dated to the last look that saw the machine, unless we have been away since.
constexpr Seconds kRecentLook = 2min;
// Slurm frees a node that a job hands back without waiting for the steps that it kills there.
constexpr Seconds kTimeToEndSteps = 5s;

// The runs that Slurm took off the machine's node, as it does when it finds the node dead.
std::vector<RunKey> runs_cut_short(const Pass& pass, const Machine& machine) {
  std::vector<RunKey> keys;
  const auto consider = [&](const Run& run) {
    // A requeued job is the same run until the last of its nodes has finished with it.
    const auto* job = pass.job(run.record.key.job);
    const bool requeuing = !run.ended && job != nullptr && job->state == Job::State::kPending;
    const bool cut_short = run.outcome == "NODE_FAIL" || run.outcome == "REQUEUED";
    if (!requeuing && (!cut_short || run.ended < machine.since)) return;
    if (std::ranges::count(run.record.nodes, machine.node, &Metered::node) > 0)
      keys.push_back(run.record.key);
  };
  if (machine.run) {
    if (const auto run = pass.state.runs.find(*machine.run); run != pass.state.runs.end())
      consider(run->second);
  } else if (const auto* node = pass.node(machine.node);
             machine.retiring || (node != nullptr && node->down)) {
    for (const auto& [key, run] : pass.state.runs) consider(run);
  }
  return keys;
}

void leave_node(Pass& pass, Machine& machine) {
  machine.last_runs = runs_cut_short(pass, machine);
  pass.serving.erase(machine.node);
  machine.node.clear();
  machine.run.reset();
  machine.registered = false;
  machine.state = Machine::State::kSpare;
  machine.since = pass.now;
  ++machine.generation;
}

std::vector<JobId> jobs_behind(Pass& pass, const Purpose& purpose) {
  std::vector<JobId> jobs;
  const auto words = split(purpose.value, ' ');
  if (words.size() != 2) return jobs;
  if (words[0] == "job") jobs.push_back({static_cast<std::uint32_t>(*parse_count(words[1]))});
  if (words[0] != "node") return jobs;
  for (const auto* run : pass.recent_runs(std::string(words[1]))) {
    if (!run->started && !contains(jobs, run->record.key.job)) jobs.push_back(run->record.key.job);
  }
  return jobs;
}

// All the machines that were to start together go, so that one bad order counts once.
void fail_boot(Pass& pass, Machine& machine, const std::string& how) {
  const auto what = describe_failure(machine, how);
  Order& order = pass.order_of(machine);
  announce_failed_boot(pass, order.source, what);
  const bool serving = machine.state == Machine::State::kServing;
  const auto run = machine.run;
  // The job that an unclaimed machine was ordered for has had others since.
  const auto owner = machine.earmark ? order.purpose : standby_purpose(pass.pool_of(machine));
  const auto purpose = !serving ? machine.claim.value_or(owner)
                       : run    ? job_purpose(run->job)
                                : node_purpose(machine.node);
  pass.record_attempt(order, "failed to boot: " + what);
  count_failure(pass, purpose, order.source, what);
  for (auto& [id, other] : pass.state.machines) {
    const bool together = &other == &machine || (run && other.run == run) ||
                          (other.claim == purpose && !other.earmark);
    if (!together || !other.usable()) continue;
    if (other.state == Machine::State::kServing) {
      for (auto* waiting : pass.recent_runs(other.node)) {
        if (waiting->started) continue;
        waiting->record.verdict = Verdict::kSiteFault;
        waiting->record.evidence = what;
        // Its search ended when the machine joined.
        add_attempt(waiting->attempts, order, "failed to boot: " + what);
        pass.state.jobs[waiting->record.key.job].hurry = true;
      }
      pass.state.nodes[other.node].dead = pass.now;
      leave_node(pass, other);
    }
    other.faulty = true;
    release(pass, other, what);
  }
}

bool has_started_a_job(Pass& pass, const Machine& machine) {
  const auto runs = pass.recent_runs(machine.node);
  // The broker may have been away when its node came up.
  return (machine.registered && runs.empty()) || std::ranges::any_of(runs, [&](const Run* run) {
           return run->started && (machine.registered || !run->ended);
         });
}

void warn_of_overrun(Pass& pass, const Machine& machine) {
  for (const auto* job : pass.jobs_of(machine.node)) {
    // Time spent suspended moves its end.
    const auto end = std::max(job->start + job->limit, job->end);
    if (job->state != Job::State::kRunning || end <= machine.lease_end) continue;
    auto& note = pass.notes[job->id];
    note = fmt::format("its time limit runs past its machine's lease, which ends at {}",
                       format_time(machine.lease_end));
    pass.alert("lease-overrun", "job " + job->label, fmt::format("job {}: {}", job->label, note),
               kDay);
  }
}

// With no gate to stop it, a second job can start on an exclusive node before admission sees it.
void follow_exclusive_job(Pass& pass, Machine& machine) {
  for (const auto* job : pass.jobs_of(machine.node)) {
    if (job->state == Job::State::kRunning) machine.run = job->run();
  }
}

void watch_registration(Pass& pass, Machine& machine) {
  if (pass.in.ledger_stuck) machine.since = pass.now;
  const auto& jobs = pass.jobs_of(machine.node);
  // A machine that has yet to be told its node needs time to start slurmd, and clocks differ.
  const auto start = pass.now + (pass.in.ledger_stuck ? pass.pool_of(machine).margin / 2 : 0s);
  const bool too_late = std::ranges::any_of(jobs, [&](const Job* job) {
    return machine.run.value_or(job->run()) == job->run() && start + job->limit > machine.lease_end;
  });
  if (too_late || pass.now > std::max(machine.since, pass.in.up_since) + kTimeToRegister) {
    fail_boot(pass, machine, "started a slurmd that did not register in time");
  } else {
    pass.plan.watch_closely = true;
  }
}

// An exclusive node that is set DOWN powers down within a second, and that makes it idle again.
bool was_set_down(const Pass& pass, const Machine& machine, const Node& node) {
  return node.down || (node.power == Power::kPoweringDown && node.taken_out >= machine.since &&
                       machine.run && !runs_cut_short(pass, machine).empty());
}

void retire(Pass& pass, Machine& machine, const Node& node, bool down) {
  if (machine.retiring) return;
  machine.retiring = true;
  machine.reason = fmt::format("node {} was set {} ({})", machine.node, down ? "DOWN" : "DRAIN",
                               one_line(node.reason));
  if (!down) return;
  hurry_requeued(pass, machine.node);
  for (const auto& key : runs_cut_short(pass, machine)) {
    Run& run = pass.state.runs.at(key);
    if (run.ended && pass.now > *run.ended + kRecentLook) continue;
    const auto before = charged_so_far(run, pass.now);
    run.node_failed = true;
    if (run.started) pass.state.jobs[key.job].last_loss = machine.reason;
    if (run.record.evidence.empty()) run.record.evidence = machine.reason;
    if (run.ended) pass.state.spent[run.family] += charged_so_far(run, pass.now) - before;
  }
}

// An srun that never hears that its tasks have ended waits for them for ever.
bool is_ending_steps(const Pass& pass, const Machine& machine) {
  const auto* job = machine.run ? pass.job(machine.run->job) : nullptr;
  return job != nullptr && job->state == Job::State::kRunning && job->resized &&
         pass.now < *job->resized + kTimeToEndSteps;
}

void tend_serving(Pass& pass, Machine& machine) {
  const auto* node = pass.node(machine.node);
  if (node == nullptr) return;
  watch_launches(pass, machine);
  if (node->drain == Node::Drain::kFault && !machine.failed_launch && !machine.faulty &&
      !has_started_a_job(pass, machine)) {
    fail_boot(pass, machine, "was refused by Slurm: " + one_line(node->reason));
    return;
  }
  if (node->timed_out && !machine.registered) {
    fail_boot(pass, machine, "started a slurmd that did not register within ResumeTimeout");
    return;
  }
  const bool down = was_set_down(pass, machine, *node);
  if (down || node->drain == Node::Drain::kAdmin || node->drain == Node::Drain::kFault) {
    retire(pass, machine, *node, down);
  }
  const auto& jobs = pass.jobs_of(machine.node);
  // Slurm keeps a node closed until it powers down.
  const bool for_another =
      machine.run && !jobs.empty() && jobs.front()->run() != machine.run && !node->closing;
  // A name that powers up again has been down in between, even if we did not see that.
  const bool reused = node->power != Power::kUp && (machine.registered || for_another);
  const bool off = node->power == Power::kOff || node->power == Power::kPoweringDown;
  if (off && is_ending_steps(pass, machine)) {
    pass.plan.watch_closely = true;
  } else if (off || reused) {
    if (std::ranges::any_of(jobs,
                            [](const Job* job) { return job->state == Job::State::kRunning; })) {
      return;
    }
    leave_node(pass, machine);
    if (machine.retiring) release(pass, machine, machine.reason);
  } else if (node->power == Power::kUp) {
    machine.registered = true;
    if (machine.mode == Mode::kExclusive) follow_exclusive_job(pass, machine);
    warn_of_overrun(pass, machine);
  } else {
    watch_registration(pass, machine);
  }
}

void expire_earmark(Pass& pass, Machine& machine) {
  if (!machine.earmark) return;
  Earmark& earmark = *machine.earmark;
  const auto* window = earmark.window.empty() ? nullptr : pass.window(earmark.window);
  if (earmark.until > pass.now && (earmark.window.empty() || window != nullptr)) return;
  // Nobody pays for the time that the broker took to notice.
  earmark.until = std::min(earmark.until, pass.now);
  book(pass, machine, earmark.until);
  if (window != nullptr && window->active(pass.now)) {
    earmark = earmark_for(*window);
    return;
  }
  if (machine.state == Machine::State::kServing && !earmark.window.empty()) {
    pass.power_down_when_idle(machine.node);
  }
  machine.earmark.reset();
}

// With the ledger lost, a node's address is what still ties a machine to a running job.
void adopt(Pass& pass, Order& order) {
  const auto machines = pass.machines_of(order);
  const Pool& pool = *find_pool(pass.config, order.pool);
  // Slurm may still run jobs in a mode that has left the config, on nodes that we no longer read.
  bool unexplained = std::ranges::any_of(pass.listed, [&](const Listed& listed) {
    return !listed.partition && listed.job->allocated() &&
           std::ranges::any_of(
               std::array{Mode::kExclusive, Mode::kSemiStatic, Mode::kUserExclusive},
               [&](Mode mode) { return listed.job->partition == partition_name(pool, mode); });
  });
  for (const auto& [name, node] : pass.in.cluster->nodes) {
    if (node.power == Power::kOff || pass.serving.contains(name)) continue;
    const auto partition = partition_of_node(pass.config, name);
    if (!partition || partition->pool->name != order.pool) continue;
    const auto& address = node.address;
    const auto match = std::ranges::find_if(machines, [&](const Machine* machine) {
      return machine->usable() && contains(machine->addresses, address);
    });
    if (node.power != Power::kUp) {
      // Its slurmd may be about to register, and the node's job to start.
      unexplained = unexplained || (node.busy && match != machines.end() &&
                                    pass.now < order.created + kTimeToRegister);
      continue;
    }
    if (match == machines.end()) {
      unexplained = unexplained || node.busy;
      continue;
    }
    Machine& machine = **match;
    machine.state = Machine::State::kServing;
    machine.node = name;
    machine.mode = partition->mode;
    machine.nodes_served.insert(name);
    machine.registered = machine.retiring = true;
    machine.reason = "the ledger did not list it";
    pass.serving[name] = &machine;
  }
  // A short list may hide the very machine that a job runs on.
  if (unexplained) return;
  const auto in_use = [](const Machine* machine) { return !machine->node.empty(); };
  if (std::ranges::none_of(machines, in_use)) withdraw(pass, order, "the ledger did not list it");
}

}  // namespace

void release(Pass& pass, Machine& machine, std::string reason) {
  if (!machine.usable()) return;
  pass.log(machine.stint.source, pass.order_of(machine).purpose,
           fmt::format("releasing machine {}: {}", machine.name, reason));
  machine.state = Machine::State::kReleasing;
  machine.since = pass.now;
  machine.reason = std::move(reason);
  machine.claim.reset();
  machine.earmark.reset();
}

void lose(Pass& pass, Machine& machine, Verdict verdict, const std::string& how) {
  const auto what = fmt::format("machine {} {}", machine.name, how);
  if (machine.state == Machine::State::kBooting && pass.order_of(machine).delivered()) {
    fail_boot(pass, machine, how);
    return;
  }
  if (machine.state == Machine::State::kServing) {
    for (auto* run : pass.recent_runs(machine.node)) {
      if (!run->ended) note_loss(pass, *run, machine, verdict, what);
    }
    pass.state.nodes[machine.node].dead = pass.now;
    leave_node(pass, machine);
  }
  // Slurm may have found the node dead first. Who pays must not depend on that.
  const auto last_seen = pass.state.observed[machine.stint.source];
  if (verdict == Verdict::kPreempted && last_seen <= machine.since) {
    for (const auto& key : machine.last_runs) {
      const auto run = pass.state.runs.find(key);
      if (run != pass.state.runs.end()) note_loss(pass, run->second, machine, verdict, what);
    }
  }
  if (!machine.usable()) return;
  machine.lost = pass.now < machine.lease_end;
  release(pass, machine, what);
  book(pass, machine,
       std::min(pass.now - last_seen <= kRecentLook ? last_seen : pass.now, machine.lease_end));
}

void hurry_requeued(Pass& pass, const std::string& node) {
  for (const auto* run : pass.recent_runs(node)) {
    const auto* job = pass.job(run->record.key.job);
    if (run->outcome == "REQUEUED" || (job != nullptr && job->state == Job::State::kPending)) {
      pass.state.jobs[run->record.key.job].hurry = true;
    }
  }
}

std::string describe_failure(const Machine& machine, const std::string& how) {
  return fmt::format("machine {} {}{}", machine.name, how,
                     machine.said.empty() ? "" : fmt::format(" ({})", machine.said));
}

void announce_failed_boot(Pass& pass, const std::string& source, const std::string& how) {
  pass.state.sources[source].failed_boot = how;
  pass.alert("failed-boot", source, fmt::format("{}: {}", source, how));
}

void pause_source(Pass& pass, const std::string& source, const std::string& how) {
  auto& health = pass.state.sources[source];
  health.paused_until = pass.now + pass.config.broker.source_pause;
  health.pause_reason = "machines failed to boot: " + how;
  pass.alert("source-paused", source,
             fmt::format("{} is paused until {}: {} tries failed; the last time, {}", source,
                         format_time(health.paused_until), kMostFailedBoots, how),
             pass.config.broker.source_pause);
}

void count_failure(Pass& pass, const Purpose& purpose, const std::string& source,
                   const std::string& how) {
  const auto reason = fmt::format("{} tries failed; the last time, {}", kMostFailedBoots, how);
  const auto jobs = jobs_behind(pass, purpose);
  bool too_many =
      jobs.empty() && ++pass.state.searches[purpose].failed_boots % kMostFailedBoots == 0;
  for (const auto job : jobs) {
    if (++pass.state.jobs[job].failed_boots < kMostFailedBoots) continue;
    hold(pass, job, {fmt::format("{}. `scontrol release {}` tries again", reason, job.value)});
    too_many = true;
  }
  if (too_many && !source.empty()) pause_source(pass, source, how);
}

void check_in(Pass& pass, const CheckIn& arrival) {
  const auto known = pass.state.machines.find(arrival.machine);
  if (known == pass.state.machines.end()) return;
  Machine& machine = known->second;
  machine.said = arrival.said;
  if (!arrival.ready) return;
  machine.hosts_id = arrival.hosts_id;
  if (arrival.failed_job != JobId{}) return take_failed_launch(pass, machine, arrival.failed_job);
  if (!machine.usable() || !pass.order_of(machine).delivered()) return;
  // A machine that has a job is never released on its own word: Slurm will tell.
  if (machine.registered) return;
  if (!machine.node.empty() && (pass.in.cluster == nullptr || has_started_a_job(pass, machine)))
    return;
  if (!arrival.fault.empty()) {
    const bool may_be_stale = !arrival.configless && arrival.fault.starts_with("slurmd");
    fail_boot(
        pass, machine,
        fmt::format(
            "{}cannot serve: {}",
            may_be_stale ? "has its own copy of Slurm's files, which may be out of date, and " : "",
            one_line(arrival.fault)));
  } else if (arrival.gpus < machine.stint.gpus) {
    fail_boot(pass, machine,
              fmt::format("has {} of its {}", arrival.gpus, counted(machine.stint.gpus, "GPU")));
  } else if (machine.state == Machine::State::kBooting) {
    machine.state = Machine::State::kSpare;
    machine.since = pass.now;
  }
}

void tend_machines(Pass& pass) {
  for (auto& [key, order] : pass.state.orders) {
    if (order.stray() && order.open()) adopt(pass, order);
  }
  for (auto& [id, machine] : pass.state.machines) {
    if (machine.state == Machine::State::kServing) tend_serving(pass, machine);
    expire_earmark(pass, machine);
    if (machine.state != Machine::State::kBooting || !pass.order_of(machine).delivered()) continue;
    const auto allowance = pass.pool_of(machine).boot_allowance;
    if (pass.now > std::max(machine.since + allowance,
                            pass.in.up_since + std::min(allowance, kTimeToCheckIn))) {
      fail_boot(
          pass, machine,
          "did not ask to join within its pool's boot_allowance of " + format_duration(allowance));
    }
  }
}

}  // namespace capacity::reconciling
