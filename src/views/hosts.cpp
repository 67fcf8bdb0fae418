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

Hosts all_hosts(const Fleet& fleet) {
  Hosts hosts;
  for (const auto& [node, machine] : fleet.serving()) {
    if (has_a_name(*machine)) hosts[node] = machine->addresses.front();
  }
  return hosts;
}

std::uint32_t hosts_id(const Hosts& hosts) {
  std::uint32_t sum = 1;
  for (const auto& [node, address] : hosts) sum += entry_id(node, address);
  return std::max(sum, 1U);
}

std::vector<const Peers::Group*> Peers::groups_of(const Machine& machine) {
  std::vector<const Group*> groups;
  for (const auto* job : slurm_.jobs_on(machine.node)) {
    if (job->nodes.size() < 2 && !job->heterogeneous) continue;
    const auto [entry, is_new] = groups_.try_emplace(job->heterogeneous ? job->family : job->id);
    Group& group = entry->second;
    if (!contains(groups, &group)) groups.push_back(&group);
    if (!is_new) continue;
    for (const auto* part :
         job->heterogeneous ? slurm_.family(job->family) : Index<JobId, Job>::Group{job}) {
      for (const auto& node : part->nodes) {
        const auto* peer = part->allocated() ? fleet_.serving(node) : nullptr;
        if (peer != nullptr && has_a_name(*peer)) group.hosts[node] = peer->addresses.front();
      }
    }
    group.id = hosts_id(group.hosts);
  }
  return groups;
}

Hosts Peers::of(const Machine& machine) {
  if (!has_a_name(machine)) return {};
  Hosts hosts{{machine.node, machine.addresses.front()}};
  for (const auto* group : groups_of(machine))
    hosts.insert(group->hosts.begin(), group->hosts.end());
  return hosts;
}

std::uint32_t Peers::id_of(const Machine& machine) {
  if (!has_a_name(machine)) return hosts_id({});
  auto sum = entry_id(machine.node, machine.addresses.front());
  for (const auto* group : groups_of(machine)) sum += group->id;
  return std::max(sum, 1U);
}

bool Peers::awaited_by(const Job& job) {
  const auto lacks_names = [&](const std::string& node) {
    const auto* machine = fleet_.serving(node);
    return machine != nullptr && machine->hosts_id != 0 && machine->hosts_id != id_of(*machine);
  };
  // A component whose machine was up already has left its gate before the others had any.
  return std::ranges::any_of(slurm_.family(job.family), [&](const Job* component) {
    return std::ranges::any_of(component->nodes, lacks_names);
  });
}

}  // namespace capacity
