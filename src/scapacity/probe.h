#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/ids.h"
#include "capacity/provider.h"

// The job of `scapacity check --launch`, and what is made of its answer.
namespace capacity {

// A script that needs only a POSIX shell and Slurm, and leaves what it finds in its job's comment,
// since no file system need be shared. It looks for these users, whose uids it is given.
std::string probe_script(const std::map<std::string, Uid>& users);

struct ProbeTarget {
  const Pool* pool = nullptr;
  std::string address;  // of its machine
  std::size_t users = 0;
  bool writes_etc_hosts = true;
  bool real_hardware = true;  // false if Slurm is told to take the config's word for it
};

std::vector<Finding> judge_probe(std::string_view comment, const ProbeTarget& target);

}  // namespace capacity
