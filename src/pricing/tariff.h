#pragma once

#include <optional>
#include <vector>

#include "capacity/config.h"
#include "pricing/charge.h"

namespace capacity::billing {

// The rates in the config, ready to be looked up.
class Tariff {
 public:
  struct Entry {
    Name pool;  // empty for any
    Name gpu;   // empty for any
    Interval valid;
    Money rate;
    Unit unit = Unit::kGpu;
    Name name;              // of a service unit
    bool for_gpus = true;   // else for jobs that have none
    std::int64_t gpus = 0;  // what a service unit or a machine has
    std::int64_t cpus = 0;
    std::int64_t memory_mb = 0;

    // How many parts of its unit a job holds.
    std::int64_t parts(std::int64_t gpu_parts, std::int64_t job_cpus, std::int64_t job_mb) const;
  };

  Tariff(const Config& config, const Zone& zone, Names& names);

  // With no rates, a bill shows time alone.
  bool has_rates() const { return !entries_.empty(); }
  bool charges_cpus(Name pool) const;
  // The most specific entry in force, for a GPU of that type or, with none, for a job with no GPU.
  const Entry* find(Name pool, std::optional<Name> gpu, Time time) const;
  // When some rate starts or ends.
  std::vector<Time> changes() const;

 private:
  std::vector<Entry> entries_;  // the most specific first
};

}  // namespace capacity::billing
