#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "capacity/config.h"

namespace capacity::ec2 {

// One source's part of a run_instances_overrides.json, as AWS ParallelCluster defines it.
class Overrides {
 public:
  // `pools` tells which other entries of the file are accounted for.
  Overrides(const Source& source, const std::vector<Pool>& pools);

  // Reads the file afresh. The object is empty if there is no file to read, or no entry in it.
  Result<Json> read() const;
  // "h100/team"
  std::string entry() const { return queue_ + "/" + resource_; }

 private:
  Result<> check_entries(const Json& queues) const;

  std::string file_;
  std::string queue_;
  std::string resource_;
  std::map<std::string, std::set<std::string>> known_;  // compute resources, by queue
};

}  // namespace capacity::ec2
