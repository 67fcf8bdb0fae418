#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "model/fleet.h"
#include "model/reading.h"

// Which address each cloud node's name stands for.
namespace capacity {

// Addresses by node name.
using Hosts = std::map<std::string, std::string>;

// Every node that a machine serves now.
Hosts all_hosts(const Fleet& fleet);
// It is equal for equal tables, and never 0, so that a caller can say cheaply which table it has.
std::uint32_t hosts_id(const Hosts& hosts);

// Gives each machine the nodes of its own jobs alone, so that a boot concerns no other machine. It
// remembers what it works out, so it must not outlive a change to the fleet or the reading.
class Peers {
 public:
  Peers(const Fleet& fleet, const Reading& slurm) : fleet_(fleet), slurm_(slurm) {}

  // Its own node, and every node of each job on it, in all of that job's components.
  Hosts of(const Machine& machine);
  // This changes whenever that table does.
  std::uint32_t id_of(const Machine& machine);
  // Whether a machine of any component of a heterogeneous job has yet to say that it has the names.
  bool awaited_by(const Job& job);

 private:
  struct Group {
    Hosts hosts;
    std::uint32_t id = 0;
  };

  std::vector<const Group*> groups_of(const Machine& machine);

  const Fleet& fleet_;
  const Reading& slurm_;
  std::map<JobId, Group> groups_;
};

}  // namespace capacity
