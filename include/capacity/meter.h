#pragma once

#include <string>
#include <vector>

#include "capacity/ids.h"

namespace capacity {

// One line of a node's spool. A node knows a run by its restart count, not by its submit time.
struct MeterRecord {
  enum class Kind {
    kProlog,
    kEpilog,
    kSample,  // `gpus` were watched for the `span` up to `time`, and `idle` did nothing
    kXid,     // the driver reported `xid` on `gpus`
    kTold,    // the job was shown the Notice of that `time`
  };
  Kind kind = Kind::kProlog;
  std::string node;
  JobId job;
  int restarts = 0;
  Time time;
  std::vector<int> gpus;  // this node's device indexes
  std::vector<int> idle;
  Seconds span{};
  int xid = 0;

  bool operator==(const MeterRecord&) const = default;
};

// Words for a running job's own output or terminal, which only its node can reach.
struct Notice {
  std::string node;
  JobId job;
  int restarts = 0;
  Time time;  // when it was first due, which tells it from the run's other notices
  std::string text;

  bool operator==(const Notice&) const = default;
};

}  // namespace capacity
