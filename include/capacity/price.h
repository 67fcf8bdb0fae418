#pragma once

#include <chrono>
#include <cstdint>

#include "capacity/config.h"

// The one price of time on a pool's machines. Quotes, --max-cost, budgets and bills all come from
// here, so they cannot disagree.
namespace capacity {

// A GPU, a machine or a service unit has this many parts, which every usual share divides.
constexpr std::int64_t kWhole = 14'414'400;

// What Slurm gives a job, over all its nodes.
struct Allocation {
  int machines = 1;
  std::int64_t gpus = 0;
  std::int64_t cpus = 0;
  std::int64_t memory_mb = 0;

  bool operator==(const Allocation&) const = default;
};

// How much of a pool a job pays for.
struct Share {
  enum class Basis { kMachines, kGpus, kCpus, kMemory };
  std::int64_t parts = 0;  // of GPUs or, in a pool that has none, of machines
  Basis basis = Basis::kMachines;
};

// Whole machines, which a job pays for when it keeps everyone else off them.
Share whole_machines(const Pool& pool, int machines);
// In a semi-static set, the largest of the job's shares of a machine's GPUs, CPUs and memory. In
// the other modes, all its machines.
Share share_of(const Pool& pool, Mode mode, const Allocation& allocation);

// Whose job is priced. A name is empty if it is not known, as is a default account at submission.
struct Payer {
  std::string_view account;
  std::string_view qos;
  std::string_view cluster;
};

// The highest rate that a source can have at some moment of that stretch, for anyone whom the payer
// may turn out to be. It needs no time zone: within a day of a change of rate, it gives the higher.
Money highest_rate(const BillingConfig& billing, const Pool& pool, const Source& source, Time from,
                   Seconds length, const Payer& payer = {});

// What a share costs for that long, rounded up to a micro-unit.
Money charge_for(Money rate, Share share, Seconds time);
// The longest that all the slices of a resumable job can be charged for, if `work` is left and none
// is lost. Slurm's limits are whole minutes, and machines may be kept after the last.
Seconds longest_charged_in_slices(const Pool& pool, const Source& source, Mode mode, Seconds work,
                                  Seconds keep);

// The longest that one run can be charged for: its limit, and any time that its machines are kept.
Seconds longest_charged(const Pool& pool, const Source& source, Mode mode, Seconds limit,
                        Seconds keep);

}  // namespace capacity
