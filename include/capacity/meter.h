#pragma once

#include <string>
#include <vector>

#include "capacity/ids.h"

namespace capacity {

// One line of a node's spool. A node knows a run by its restart count, not by its submit time.
struct MeterRecord {
  enum class Kind { kProlog, kEpilog };
  Kind kind = Kind::kProlog;
  std::string node;
  JobId job;
  int restarts = 0;
  Time time;
  std::vector<int> gpus;  // this node's device indexes
};

}  // namespace capacity
