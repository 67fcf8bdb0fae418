#include "reconcile/reconcile.h"

#include <algorithm>

#include "reconcile/pass.h"

namespace capacity {
namespace reconciling {
namespace {

// What ended in the last pass has been committed, and need not be carried further.
void drop_finished(State& state, Time now) {
  const auto gone = std::erase_if(
      state.orders, [](const auto& entry) { return entry.second.state == Order::State::kGone; });
  if (gone > 0) {
    std::erase_if(state.machines,
                  [&](const auto& entry) { return !state.orders.contains(entry.second.order); });
  }
  std::erase_if(state.alerts, [&](const auto& entry) { return entry.second <= now; });
  std::erase_if(state.windows, [&](const auto& entry) { return entry.second.to <= now; });
}

bool may_be_deleted(const Machine& machine) { return !machine.usable() && !machine.failed_launch; }

void release_empty_orders(Pass& pass) {
  for (const auto& [id, machine] : pass.state.machines) {
    if (machine.usable()) continue;
    Order& order = pass.order_of(machine);
    if (!order.delivered()) continue;
    const auto machines = pass.machines_of(order);
    if (!std::ranges::all_of(machines, [](const Machine* one) { return may_be_deleted(*one); }))
      continue;
    order.state = Order::State::kReleasing;
    order.withdrawn = pass.now;
    order.reason = machines.front()->reason;
  }
}

void write_notes(Pass& pass) {
  for (const auto& need : pass.needs) {
    const auto& reason = pass.state.searches[need.purpose].reason;
    if (reason.empty()) continue;
    for (const auto* job : need.jobs) pass.notes.try_emplace(job->id, "waiting " + reason);
  }
  std::vector<SlurmAction> updates;
  auto note = pass.notes.begin();
  for (const auto& listed : pass.listed) {
    const auto id = listed.id;
    const Job& job = *listed.job;
    while (note != pass.notes.end() && note->first < id) ++note;
    const bool noted = note != pass.notes.end() && note->first == id;
    if ((!noted && !listed.noted) || job.state == Job::State::kEnded || job.cron) continue;
    auto comment = with_note(job.admin_comment, noted ? note->second : "");
    if (comment == job.admin_comment) continue;
    updates.push_back(
        {.kind = SlurmAction::Kind::kSetComment, .job = id, .text = std::move(comment)});
  }
  // First, because Slurm refuses a comment for a job that has been cancelled.
  pass.plan.actions.insert(pass.plan.actions.begin(), updates.begin(), updates.end());
}

}  // namespace
}  // namespace reconciling

Plan reconcile(const Config& config, State state, const Inputs& inputs) {
  using namespace reconciling;
  drop_finished(state, inputs.now);
  Pass pass(config, std::move(state), inputs);
  if (inputs.cluster != nullptr && doubt_job_list(pass)) {
    auto blind = inputs;
    blind.cluster = nullptr;
    return reconcile(config, std::move(pass.state), blind);
  }
  if (inputs.cluster != nullptr) track_runs(pass);
  for (const auto& report : inputs.reports) absorb(pass, report);
  for (const auto& arrival : inputs.check_ins) check_in(pass, arrival);

  // Without Slurm's word nothing is known to be unwanted, so nothing is ordered or given back.
  if (inputs.cluster != nullptr) {
    watch_usage(pass);
    lift_late_drains(pass);
    tend_machines(pass);
    plan_windows(pass);
    admit_jobs(pass);
    plan_warm_sets(pass);
    address_waiting_nodes(pass);
    supply_needs(pass);
    tend_nodes(pass);
    sync_reservations(pass);
    write_notes(pass);
  }
  release_empty_orders(pass);
  for (auto& [id, machine] : pass.state.machines) {
    await_last_words(pass, machine);
    book(pass, machine, inputs.now);
  }
  return std::move(pass.plan);
}

std::map<std::string, std::vector<OrderSpec>> cloud_work(const State& state) {
  std::map<OrderKey, OrderSpec> specs;
  for (const auto& [key, order] : state.orders) {
    if (order.state == Order::State::kGone) continue;
    // A stray may hold a running job's machine, so it is only looked at until Slurm has been asked.
    if (order.stray() && order.open()) continue;
    specs[key] = {.key = key,
                  .goal = order.state == Order::State::kReleasing ? OrderSpec::Goal::kGone
                                                                  : OrderSpec::Goal::kUp,
                  .zone = order.zone,
                  .count = order.count,
                  .lease = order.lease,
                  .needed = order.needed,
                  .created = order.created,
                  .progress = order.progress};
  }
  for (const auto& [id, machine] : state.machines) {
    const auto spec = specs.find(machine.order);
    if (spec == specs.end() || machine.state == Machine::State::kGone) continue;
    spec->second.machines.push_back(machine.name);
    if (reconciling::may_be_deleted(machine)) spec->second.unwanted.push_back(machine.name);
  }
  std::map<std::string, std::vector<OrderSpec>> work;
  for (auto& [key, spec] : specs) work[state.orders.at(key).source].push_back(std::move(spec));
  return work;
}

}  // namespace capacity
