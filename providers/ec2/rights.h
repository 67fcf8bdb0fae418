#pragma once

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "providers/ec2/channel.h"

namespace capacity::ec2 {

// The actions that EC2 last refused for a resource of ours. They count for every source with the
// same keys, also one that holds nothing to ask about.
class Refusals {
 public:
  void note(const std::string& action, bool refused);
  bool has(const std::string& action) const;

 private:
  mutable std::mutex mutex_;
  std::set<std::string> actions_;
};

// It may wait up to 2 seconds for EC2's rate limit.
CloudResult<std::vector<Right>> ask_rights(const Channel& channel, Refusals& refusals);
std::vector<std::string> late_rights_of(const Channel& channel);

}  // namespace capacity::ec2
