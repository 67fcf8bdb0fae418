#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/cluster.h"
#include "model/state.h"

// Which address each cloud node's name stands for.
namespace capacity {

// Addresses by node name.
using Hosts = std::map<std::string, std::string>;

// Every node that a machine serves now.
Hosts all_hosts(const State& state);
// Equal for equal tables, and never 0, so that a caller can say cheaply which table it has.
std::uint32_t hosts_id(const Hosts& hosts);

// Gives each machine the nodes of its own jobs alone, so that a boot concerns no other machine.
class Peers {
 public:
  // With no `cluster`, a machine gets only its own node.
  Peers(const State& state, const Cluster* cluster);

  // Its own node, and every node of each job on it, in all of that job's components.
  Hosts of(const Machine& machine) const;
  std::uint32_t id_of(const Machine& machine) const;
  // Whether a machine of this job has yet to say that it has its peers' names.
  bool awaited_by(const Job& job) const;

 private:
  struct Group {
    Hosts hosts;
    std::uint32_t id = 0;
  };
  struct Member {
    const Machine* machine = nullptr;
    std::vector<Group*> groups;
  };
  std::map<JobId, Group> groups_;
  std::unordered_map<std::string, Member> members_;  // by node
};

}  // namespace capacity
