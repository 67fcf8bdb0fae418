#include "reconcile/observe/machines.h"

#include <algorithm>

#include "capacity/text.h"
#include "model/charges.h"
#include "model/slices.h"
#include "reconcile/admit/moves.h"
#include "reconcile/observe/checks.h"
#include "reconcile/observe/failures.h"
#include "reconcile/observe/launches.h"
#include "reconcile/observe/runs.h"
#include "reconcile/observe/strays.h"
#include "reconcile/releases.h"
#include "reconcile/stints.h"
#include "reconcile/supply/windows.h"

namespace capacity {
namespace reconciling {
namespace {

// After the broker starts, machines that were ready all along need a moment to find it.
constexpr Seconds kTimeToCheckIn = 1min;
// Slurm frees a node that a job hands back without waiting for the steps that it kills there.
constexpr Seconds kTimeToEndSteps = 5s;
// After the broker starts, a node offers it the records that it has kept within this time.
constexpr Seconds kTimeToShip = 5s;

bool has_started_a_job(const Runs& all, const Machine& machine, Time now) {
  const auto runs = recent_runs(all, machine.node, now);
  // The broker may have been away when its node came up.
  return (machine.registered && runs.empty()) || std::ranges::any_of(runs, [&](const Run* run) {
           return run->started && (machine.registered || !run->ended);
         });
}

struct MachineTender {
  const View& view;
  State& state;
  Effects& out;
  bool a_launch_failed;  // Slurm holds some job for that reason.
  Fleet& fleet = state.fleet;
  Jobs& jobs = state.jobs;

  void warn_of_overrun(const Machine& machine, const Job& job) {
    if (end_of_run(job) <= machine.lease_end) return;
    auto& note = out.notes[job.id];
    note = fmt::format("its time limit runs past its machine's lease, which ends at {}",
                       format_time(machine.lease_end));
    out.alert("lease-overrun", "job " + job.label, fmt::format("job {}: {}", job.label, note),
              kDay);
  }

  void follow_node_that_is_up(const Machine& machine, const std::vector<const Job*>& its_jobs) {
    if (!machine.registered) fleet.update(machine, [](Machine& next) { next.registered = true; });
    for (const auto* job : its_jobs) {
      if (job->state != Job::State::kRunning) continue;
      // With no gate to stop it, a second job can start on an exclusive node before we see it wait.
      if (machine.mode == Mode::kExclusive && machine.run != job->run())
        fleet.update(machine, [&](Machine& next) { next.run = job->run(); });
      warn_of_overrun(machine, *job);
    }
  }

  void watch_registration(const Machine& machine, const std::vector<const Job*>& its_jobs) {
    if (view.in.ledger_stuck) fleet.update(machine, [&](Machine& next) { next.since = view.now; });
    // A machine that has yet to be told its node needs time to start slurmd, and clocks differ.
    const auto start = view.now + (view.in.ledger_stuck ? view.pool_of(machine).margin / 2 : 0s);
    const bool too_late = std::ranges::any_of(its_jobs, [&](const Job* job) {
      return machine.run.value_or(job->run()) == job->run() &&
             start + job->limit > machine.lease_end;
    });
    if (too_late || view.now > std::max(machine.since, view.in.up_since) + kTimeToRegister) {
      fail_boot(view, state, out, machine, "started a slurmd that did not register in time");
    } else {
      out.plan.watch_closely = true;
    }
  }

  // An exclusive node that is set DOWN powers down within a second, and that makes it idle again.
  bool was_set_down(const Machine& machine, const Node& node) const {
    return node.down ||
           (node.power == Node::Power::kPoweringDown && node.taken_out >= machine.since &&
            machine.run && !runs_cut_short(view, jobs.runs, machine).empty());
  }

  void retire_with_node(const Machine& machine, const Node& node, bool down) {
    if (machine.retiring) return;
    retire(fleet, machine,
           fmt::format("node {} was set {} ({})", machine.node, down ? "DOWN" : "DRAIN",
                       one_line(node.reason)));
    if (!down) return;
    note_requeued_from(view, jobs, machine.node);
    for (const auto& key : runs_cut_short(view, jobs.runs, machine)) {
      Run& run = jobs.runs.edit(jobs.runs.all().at(key));
      if (run.ended && view.now > *run.ended + kRecentLook) continue;
      const auto before = charged_so_far(run, view.now);
      run.node_failed = true;
      if (run.started) jobs.memory.edit(key.job).last_loss = machine.reason;
      if (run.record.evidence.empty()) run.record.evidence = machine.reason;
      if (run.ended) jobs.spent.edit(run.family) += charged_so_far(run, view.now) - before;
    }
  }

  // An srun that never hears that its tasks have ended waits for them for ever.
  bool is_ending_steps(const Machine& machine) const {
    const auto* job = machine.run ? view.slurm.job(machine.run->job) : nullptr;
    return job != nullptr && job->state == Job::State::kRunning && job->resized &&
           view.now < *job->resized + kTimeToEndSteps;
  }

  // Only its records can show that a job which failed while we were away had a broken GPU.
  bool owes_records(const Machine& machine) const {
    if (view.now >= view.in.up_since + kTimeToShip) return false;
    return std::ranges::any_of(jobs.runs.on_node(machine.node), [&](const Run* run) {
      const auto metered = std::ranges::find(run->record.nodes, machine.node, &Metered::node);
      return run->outcome == "FAILED" && run->started && metered != run->record.nodes.end() &&
             !metered->closed;
    });
  }

  // A slurmctld that was killed can bring back a job whose epilog has run.
  bool still_runs(const Job& job, const std::string& node) const {
    const auto has_ended_there = [&](const Metered& on) {
      return on.node == node && on.closed && view.now > *on.closed + kTimeToRegister;
    };
    return job.state == Job::State::kRunning &&
           std::ranges::none_of(jobs.runs.all().get(job.run()).record.nodes, has_ended_there);
  }

  void tend_serving(const Machine& machine) {
    const auto* node = view.slurm.node(machine.node);
    if (node == nullptr) return;
    if (a_launch_failed || node->launch_failed)
      watch_launches(view, machine, jobs.runs, fleet, out);
    if (node->drain == Node::Drain::kFault && !is_blamed_for_launch(*node, machine) &&
        !machine.failed_launch && !machine.faulty &&
        !has_started_a_job(jobs.runs, machine, view.now)) {
      return fail_boot(view, state, out, machine,
                       "was refused by Slurm: " + one_line(node->reason));
    }
    if (node->timed_out && !machine.registered) {
      return fail_boot(view, state, out, machine,
                       "started a slurmd that did not register within ResumeTimeout");
    }
    const bool down = was_set_down(machine, *node);
    if (down || node->drain == Node::Drain::kAdmin || node->drain == Node::Drain::kFault)
      retire_with_node(machine, *node, down);
    const auto& its_jobs = view.slurm.jobs_on(machine.node);
    if (node->up()) return follow_node_that_is_up(machine, its_jobs);
    // Slurm keeps a node closed until it powers down.
    const bool for_another = machine.run && !its_jobs.empty() &&
                             its_jobs.front()->run() != machine.run && !node->closing;
    const auto runs = [&](const Job* job) { return still_runs(*job, machine.node); };
    if (node->off() && (is_ending_steps(machine) || owes_records(machine))) {
      out.plan.watch_closely = true;
    } else if (!node->off() && !machine.registered && !for_another) {
      watch_registration(machine, its_jobs);
    } else if (std::ranges::none_of(its_jobs, runs)) {
      check_on_leaving(view, jobs.runs, fleet, machine);
      // A name that powers up again has been down in between, even if we did not see that.
      leave_node(view, jobs.runs, fleet, machine);
      if (machine.retiring) release(fleet, out, machine, machine.reason);
    }
  }

  void expire_earmark(const Machine& machine) {
    const auto* window = view.window(machine.earmark->window);
    const bool in_window = machine.in_window();
    if (machine.earmark->until > view.now && (!in_window || window != nullptr)) return;
    // Nobody pays for the time that the broker took to notice.
    const auto until = std::min(machine.earmark->until, view.now);
    fleet.update(machine, [&](Machine& next) { next.earmark->until = until; });
    book(view, fleet, out, machine, until);
    const bool goes_on = window != nullptr && window->active(view.now);
    if (!goes_on && in_window && machine.serves()) out.power_down_when_idle(machine.node);
    fleet.update(machine, [&](Machine& next) {
      next.earmark = goes_on ? std::optional(earmark_for(*window)) : std::nullopt;
    });
  }

  void limit_boot(const Machine& machine) {
    const auto allowance = view.pool_of(machine).boot_allowance;
    const auto deadline =
        std::max(machine.since + allowance, view.in.up_since + std::min(allowance, kTimeToCheckIn));
    if (view.now <= deadline || !fleet.order_of(machine).delivered()) return;
    fail_boot(
        view, state, out, machine,
        "did not ask to join within its pool's boot_allowance of " + format_duration(allowance));
  }
};

}  // namespace

void check_in(const View& view, const CheckIn& arrival, State& state, Effects& out) {
  const auto* known = state.fleet.machines().find(arrival.machine);
  if (known == nullptr || !is_news(*known, arrival)) return;
  const Machine& machine = *known;
  state.fleet.update(machine, [&](Machine& next) {
    next.said = arrival.said;
    if (!arrival.ready) return;
    next.hosts_id = arrival.hosts_id;
    next.health = having_heard(next.health, arrival.health);
  });
  if (!arrival.ready) return;
  if (arrival.failed_job != JobId{})
    return take_failed_launch(view, machine, arrival.failed_job, state, out);
  if (!machine.usable() || !state.fleet.order_of(machine).delivered()) return;
  // A machine that has a job is never released on its own word. Slurm will tell.
  if (machine.registered) return;
  if (machine.serves() &&
      (!view.sees_slurm || has_started_a_job(state.jobs.runs, machine, view.now)))
    return;
  if (!arrival.fault.empty()) {
    const bool may_be_stale = !arrival.configless && arrival.fault.starts_with("slurmd");
    const auto* hint =
        may_be_stale ? "has its own copy of Slurm's files, which may be out of date, and " : "";
    fail_boot(view, state, out, machine,
              fmt::format("{}cannot serve: {}", hint, one_line(arrival.fault)));
  } else if (arrival.gpus < machine.stint.gpus) {
    fail_boot(view, state, out, machine,
              fmt::format("has {} of its {}", arrival.gpus, counted(machine.stint.gpus, "GPU")));
  } else if (machine.state == Machine::State::kBooting && !machine.health.is_unfit()) {
    state.fleet.update(machine, [&](Machine& next) {
      next.state = Machine::State::kSpare;
      next.since = view.now;
    });
  }
}

void tend_machines(const View& view, const Scope& scope, State& state, Effects& out) {
  if (scope.sweep) adopt_strays(view, scope, state.fleet, state.sourcing, out);
  const bool a_launch_failed = std::ranges::any_of(scope.jobs, [](const Listed& listed) {
    return listed.state == Job::State::kPending && listed.job->launch_failed;
  });
  MachineTender tender{view, state, out, a_launch_failed};
  for (const auto* machine : scope.machines) {
    // An earmark's end is booked as of then, so it must come before anything that is booked as of
    // now.
    if (machine->earmark) tender.expire_earmark(*machine);
    adopt_if_registered(view, *machine, state.fleet);
    if (machine->serves()) tender.tend_serving(*machine);
    if (machine->state == Machine::State::kBooting) tender.limit_boot(*machine);
  }
}

}  // namespace reconciling

bool is_news(const Machine& machine, const CheckIn& arrival) {
  if (arrival.said != machine.said) return true;
  if (!arrival.ready) return false;
  if (reconciling::having_heard(machine.health, arrival.health) != machine.health) return true;
  const bool is_unfit = !arrival.fault.empty() || arrival.gpus < machine.stint.gpus;
  return arrival.hosts_id != machine.hosts_id || machine.state == Machine::State::kBooting ||
         (arrival.failed_job != JobId{} && !machine.faulty) ||
         (is_unfit && machine.usable() && !machine.registered);
}

}  // namespace capacity
