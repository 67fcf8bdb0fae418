#include "capacity/text.h"
#include "reconcile/pass.h"

// Gives ready machines their node names, once Slurm shows every safeguard in place.
namespace capacity::reconciling {
namespace {

// Slurm must put no further job on a team's machine, unless the window's reservation vets them.
bool must_drain(Pass& pass, const Machine& machine, const std::string& node) {
  if (!machine.earmark || machine.earmark->window.empty()) return false;
  const auto& reservations = pass.in.cluster->reservations;
  const auto team = reservations.find(pass.reservation_name("window_", machine.earmark->window));
  return team == reservations.end() || !contains(team->second.nodes, node);
}

bool prepare(Pass& pass, const Need& need, const Machine& machine, const std::string& name) {
  const auto* node = pass.node(name);
  if (node == nullptr) return false;
  bool ready = node->power == Node::Power::kPoweringUp && !node->down &&
               !pass.state.nodes[name].dead && !renewal_due(pass, name);
  if (node->address != machine.addresses.front()) {
    pass.act(
        {.kind = SlurmAction::Kind::kSetAddress, .node = name, .text = machine.addresses.front()});
    ready = false;
  }
  if (need.mode == Mode::kExclusive) {
    pass.close(name);
    ready = ready && node->closing;
  } else {
    if (must_drain(pass, machine, name)) {
      pass.power_down_when_idle(name);
      ready = ready && node->drain == Node::Drain::kAsap;
    }
    auto fence = fence_for(pass, machine, name);
    ready = ready && pass.in.cluster->reservations.contains(fence.name);
    pass.reservations[fence.name] = std::move(fence);
  }
  // A job on it that was not admitted has had its limit checked by nobody.
  return ready && pass.jobs_of(name).size() == need.jobs.size();
}

void serve(Pass& pass, const Need& need, Machine& machine, const std::string& node) {
  machine.state = Machine::State::kServing;
  machine.since = pass.now;
  machine.node = node;
  machine.mode = need.mode;
  machine.nodes_served.insert(node);
  machine.claim.reset();
  machine.last_runs.clear();
  ++machine.generation;
  if (need.mode == Mode::kExclusive) machine.run = need.jobs.front()->run();
  if (machine.earmark && machine.earmark->window.empty()) machine.earmark.reset();
  pass.order_of(machine).state = Order::State::kServing;
  pass.serving[node] = &machine;
  pass.state.sources[machine.stint.source].failed_boot.clear();
  pass.log(machine.stint.source, need.purpose,
           fmt::format("machine {} serves node {} until {}", machine.name, node,
                       format_time(machine.lease_end)));
}

}  // namespace

void join_nodes(Pass& pass, const Need& need, const std::vector<Machine*>& machines,
                bool may_start) {
  bool ready = may_start;
  for (std::size_t i = 0; i < machines.size(); ++i) {
    ready = prepare(pass, need, *machines[i], need.nodes[i]) && ready;
  }
  pass.plan.watch_closely = pass.plan.watch_closely || may_start;
  if (!ready) return;
  for (std::size_t i = 0; i < machines.size(); ++i) serve(pass, need, *machines[i], need.nodes[i]);
}

}  // namespace capacity::reconciling
