#include "reconcile/observe/strays.h"

#include <algorithm>
#include <array>

#include "capacity/text.h"
#include "reconcile/observe/machines.h"
#include "reconcile/releases.h"

namespace capacity::reconciling {
namespace {

constexpr const char* kNotInLedger = "the ledger did not list it";

// Slurm may still run jobs in a mode that has left the config, on nodes that we no longer read.
bool has_jobs_on_unread_nodes(const Scope& scope, const Pool& pool) {
  const std::array names{partition_name(pool, Mode::kExclusive),
                         partition_name(pool, Mode::kSemiStatic),
                         partition_name(pool, Mode::kUserExclusive)};
  return std::ranges::any_of(scope.jobs, [&](const Listed& listed) {
    return !listed.partition && listed.job->allocated() &&
           std::ranges::count(names, listed.job->partition) > 0;
  });
}

const Machine* stray_at(const Fleet& fleet, const std::string& address, const Pool& pool) {
  for (const auto* machine : fleet.at_address(address)) {
    const Order& order = fleet.order_of(*machine);
    if (machine->usable() && order.stray() && order.open() && order.pool == pool.name)
      return machine;
  }
  return nullptr;
}

// Nobody checked its lease against the node's jobs, so it takes no further ones.
void adopt(Fleet& fleet, const Machine& machine, const std::string& node, Mode mode,
           const std::string& reason) {
  fleet.update(machine, [&](Machine& next) {
    next.state = Machine::State::kServing;
    next.node = node;
    next.mode = mode;
    next.nodes_served.insert(node);
    next.registered = true;
    next.claim.reset();
  });
  retire(fleet, machine, reason);
}

}  // namespace

void adopt_if_registered(const View& view, const Machine& machine, Fleet& fleet) {
  if (machine.state != Machine::State::kSpare || !machine.claim) return;
  for (const auto& name : std::set(machine.nodes_served)) {
    const auto* node = view.slurm.node(name);
    const auto partition = partition_of_node(view.config, name);
    if (node == nullptr || !partition || !node->up() || !node->busy ||
        !contains(machine.addresses, node->address) || fleet.serving(name) != nullptr)
      continue;
    // It keeps the generation that it knows, since a new one would stop its slurmd.
    fleet.update(machine, [](Machine& next) { --next.generation; });
    return adopt(fleet, machine, name, partition->mode, "slurmctld lost its latest state");
  }
}

void adopt_strays(const View& view, const Scope& scope, Fleet& fleet, Sourcing& sourcing,
                  Effects& out) {
  auto strays = scope.open_orders(fleet);
  std::erase_if(strays, [](const Order* order) { return !order->stray(); });
  if (strays.empty()) return;
  // A short list may hide the very machine behind a node that is up, so such a pool releases
  // nothing.
  std::set<std::string> unexplained;
  std::set<OrderKey> joining;
  for (const auto* pool : scope.pools) {
    if (has_jobs_on_unread_nodes(scope, *pool)) unexplained.insert(pool->name);
  }
  for (const auto& listed : scope.nodes) {
    const Node& node = listed.node;
    const auto partition = partition_of_node(view.config, listed.name);
    if (node.power == Node::Power::kOff || !partition || fleet.serving(listed.name) != nullptr)
      continue;
    const auto* machine = stray_at(fleet, node.address, *partition->pool);
    if (machine == nullptr) {
      if (node.up()) unexplained.insert(partition->pool->name);
    } else if (node.up()) {
      adopt(fleet, *machine, listed.name, partition->mode, kNotInLedger);
    } else if (node.busy && view.now < fleet.order_of(*machine).created + kTimeToRegister) {
      // Its slurmd may be about to register, and the node's job to start.
      joining.insert(machine->id.order);
    }
  }
  for (const auto* order : strays) {
    if (unexplained.contains(order->pool) || joining.contains(order->key)) continue;
    if (std::ranges::none_of(fleet.machines_of(*order), &Machine::serves))
      withdraw(fleet, sourcing, out, *order, kNotInLedger);
  }
}

}  // namespace capacity::reconciling
