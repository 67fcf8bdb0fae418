#pragma once

#include <map>
#include <optional>
#include <vector>

#include "capacity/meter.h"

namespace capacity::node {

// Sums readings of the GPUs, taken about once a second, into samples for the runs that hold them.
// A GPU is idle in a sample only if every reading said so, and left out if one was missing.
class Sampler {
 public:
  Sampler(Seconds interval, Time now) : interval_(interval), from_(now), last_(now) {}

  // `runs` are the prolog records of the runs now on the node. Returns the samples that are due.
  std::vector<MeterRecord> add(Time now, const std::vector<std::optional<bool>>& busy,
                               const std::vector<MeterRecord>& runs);

 private:
  enum class Seen { kIdle, kUnknown, kBusy };  // the greatest reading stands

  std::optional<MeterRecord> sample_for(const MeterRecord& run, Time now) const;

  Seconds interval_;
  Time from_;
  Time last_;
  std::map<int, Seen> seen_;
};

}  // namespace capacity::node
