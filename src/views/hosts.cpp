#include "views/hosts.h"

#include <algorithm>

#include "capacity/text.h"

namespace capacity {
namespace {

bool has_a_name(const Machine& machine) {
  return !machine.node.empty() && !machine.addresses.empty();
}

std::uint32_t entry_id(const std::string& node, const std::string& address) {
  const std::hash<std::string> hash;
  return static_cast<std::uint32_t>((hash(node) * (hash(address) | 1U)) >> 16U);
}

}  // namespace

Hosts all_hosts(const State& state) {
  Hosts hosts;
  for (const auto& [id, machine] : state.machines) {
    if (has_a_name(machine)) hosts[machine.node] = machine.addresses.front();
  }
  return hosts;
}

std::uint32_t hosts_id(const Hosts& hosts) {
  std::uint32_t sum = 1;
  for (const auto& [node, address] : hosts) sum += entry_id(node, address);
  return std::max(sum, 1U);
}

Peers::Peers(const State& state, const Cluster* cluster) {
  if (cluster == nullptr) return;
  for (const auto& [id, job] : cluster->jobs) {
    if (!job.allocated() || (job.nodes.size() < 2 && !job.heterogeneous)) continue;
    Group* group = &groups_[job.heterogeneous ? job.family : id];
    for (const auto& node : job.nodes) {
      auto& groups = members_[node].groups;
      if (!contains(groups, group)) groups.push_back(group);
    }
  }
  if (members_.empty()) return;
  for (const auto& [id, machine] : state.machines) {
    const auto member = has_a_name(machine) ? members_.find(machine.node) : members_.end();
    if (member == members_.end()) continue;
    member->second.machine = &machine;
    for (auto* group : member->second.groups)
      group->hosts[machine.node] = machine.addresses.front();
  }
  for (auto& [id, group] : groups_) group.id = hosts_id(group.hosts);
}

Hosts Peers::of(const Machine& machine) const {
  if (!has_a_name(machine)) return {};
  Hosts hosts{{machine.node, machine.addresses.front()}};
  if (const auto member = members_.find(machine.node); member != members_.end()) {
    for (const auto* group : member->second.groups)
      hosts.insert(group->hosts.begin(), group->hosts.end());
  }
  return hosts;
}

std::uint32_t Peers::id_of(const Machine& machine) const {
  if (!has_a_name(machine)) return hosts_id({});
  auto sum = entry_id(machine.node, machine.addresses.front());
  if (const auto member = members_.find(machine.node); member != members_.end()) {
    for (const auto* group : member->second.groups) sum += group->id;
  }
  return std::max(sum, 1U);
}

bool Peers::awaited_by(const Job& job) const {
  return std::ranges::any_of(job.nodes, [&](const std::string& node) {
    const auto member = members_.find(node);
    const auto* machine = member == members_.end() ? nullptr : member->second.machine;
    return machine != nullptr && machine->hosts_id != 0 && machine->hosts_id != id_of(*machine);
  });
}

}  // namespace capacity
