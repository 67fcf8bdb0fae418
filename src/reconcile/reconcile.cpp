#include "reconcile/reconcile.h"

#include <tuple>

#include "reconcile/admit/admission.h"
#include "reconcile/admit/interruptions.h"
#include "reconcile/admit/moves.h"
#include "reconcile/choose/choosing.h"
#include "reconcile/observe/clouds.h"
#include "reconcile/observe/health.h"
#include "reconcile/observe/idle.h"
#include "reconcile/observe/launches.h"
#include "reconcile/observe/machines.h"
#include "reconcile/observe/runs.h"
#include "reconcile/observe/slices.h"
#include "reconcile/releases.h"
#include "reconcile/steer/nodes.h"
#include "reconcile/steer/records.h"
#include "reconcile/stints.h"
#include "reconcile/supply/budget.h"
#include "reconcile/supply/next_machines.h"
#include "reconcile/supply/standby.h"
#include "reconcile/supply/supply.h"
#include "reconcile/supply/warm.h"
#include "reconcile/supply/windows.h"

namespace capacity {
namespace reconciling {
namespace {

// The ledger keeps these as history.
void drop_finished(State& state, const Inputs& in) {
  std::vector<const Order*> gone;
  for (const auto& [key, order] : state.fleet.orders()) {
    if (order.state == Order::State::kGone) gone.push_back(&order);
  }
  for (const auto* order : gone) state.fleet.drop(*order);
  state.alerts.erase_if([&](const auto&, Time until) { return until <= in.now; });
  state.windows.erase_if([&](const auto&, const Window& window) { return window.to <= in.now; });
}

// The stages that need Slurm's word. Without it nothing is known to be unwanted.
void decide(const View& view, const Scope& scope, State& state, Effects& out) {
  auto [fleet, jobs, sourcing, nodes] =
      std::tie(state.fleet, state.jobs, state.sourcing, state.nodes);
  watch_health(view, scope, state, out);
  watch_usage(view, scope, jobs, out);
  lift_late_drains(scope, fleet, out);
  heed_notices(scope, fleet, out);
  tend_machines(view, scope, state, out);
  count_slices(view, scope, jobs);

  Needs needs;
  plan_windows(view, scope, fleet, sourcing, jobs, needs, out);
  admit_jobs(view, scope, sourcing, nodes, fleet, jobs, needs, out);
  plan_warm_sets(view, scope, fleet, sourcing, needs, out);
  plan_next_machines(view, scope, sourcing, fleet, jobs, needs, out);
  choose_pools(view, scope, sourcing, state.outlook, fleet, jobs, needs, out);
  interrupt_jobs(view, scope, fleet, jobs, out);
  plan_standby(view, scope, sourcing, needs);

  address_waiting_nodes(view, scope, fleet, nodes, out);
  supply_needs(view, scope, needs, state, out);

  tend_nodes(view, scope, needs, fleet, jobs, nodes, out);
  carry_out_moves(view, scope, fleet, jobs, out);
  sync_reservations(view, scope, out);
  write_notes(scope, needs, sourcing, out);
}

void name_scope(const Scope& scope, Plan& plan) {
  plan.swept = scope.sweep;
  if (scope.sweep) return;
  for (const auto& listed : scope.jobs) plan.jobs.push_back(listed.job->id);
  for (const auto* machine : scope.machines) plan.machines.push_back(machine->id);
}

Plan run_pass(const View& view, State& state) {
  Scope scope(view, state);
  if (view.sees_slurm && doubt_job_list(view, scope, state.jobs, state.jobs_missing)) return {};
  Effects out(view, state.alerts);
  out.plan.saw_slurm = view.sees_slurm;

  if (scope.sweep) book_ended_earmarks(view, state.fleet, out);
  if (view.sees_slurm) track_runs(view, scope, state, out);
  for (const auto& report : view.in.reports) absorb(view, report, state, out);
  for (const auto& arrival : view.in.check_ins) check_in(view, arrival, state, out);
  scope.list_machines(view, state);
  // The budgets must count the machines that have only just gone.
  std::size_t counted = 0;
  const auto count_closed_stints = [&] {
    for (; counted < out.plan.closed_stints.size(); ++counted)
      count_until_tallied(view, state.jobs.runs, out.plan.closed_stints[counted], state.outlook);
  };
  count_closed_stints();
  if (view.sees_slurm) decide(view, scope, state, out);

  for (const auto* machine : scope.machines)
    release_order_if_empty(state.fleet, *machine, view.now);
  for (const auto* machine : scope.machines) {
    await_last_words(view, *machine, state, out);
    book(view, state.fleet, out, *machine, view.now);
  }
  if (scope.sweep) book_removed_sources(view, state.sourcing, out);
  count_closed_stints();
  for (auto& step : state.fleet.take_refused_steps())
    out.alert("internal-error", "life cycle", "please report this bug: " + step);
  name_scope(scope, out.plan);
  return std::move(out.plan);
}

}  // namespace
}  // namespace reconciling

Plan reconcile(const Config& config, State& state, const Inputs& inputs) {
  using namespace reconciling;
  static const Reading nothing;
  if (inputs.sweep) drop_finished(state, inputs);
  if (inputs.slurm != nullptr) {
    auto plan = run_pass({config, inputs, *inputs.slurm, state.paused, inputs.now, true}, state);
    if (plan.saw_slurm) return plan;
  }
  return run_pass({config, inputs, nothing, state.paused, inputs.now, false}, state);
}

std::vector<OrderSpec> cloud_work(const Fleet& fleet, const std::string& source) {
  std::vector<OrderSpec> specs;
  for (const auto* order : fleet.orders_at(source)) {
    // A stray may hold a running job's machine, so it is only looked at until Slurm has been asked.
    if (order->state == Order::State::kGone || (order->stray() && order->open())) continue;
    const bool releasing = order->state == Order::State::kReleasing;
    specs.push_back({.key = order->key,
                     .goal = releasing ? OrderSpec::Goal::kGone : OrderSpec::Goal::kUp,
                     .zone = order->zone,
                     .count = order->count,
                     .lease = order->lease,
                     .needed = order->needed,
                     .created = order->created,
                     .progress = order->progress});
    for (const auto* machine : fleet.machines_of(*order)) {
      if (machine->state == Machine::State::kGone) continue;
      specs.back().machines.push_back(machine->id.name);
      if (machine->may_be_deleted()) specs.back().unwanted.push_back(machine->id.name);
    }
  }
  return specs;
}

}  // namespace capacity
