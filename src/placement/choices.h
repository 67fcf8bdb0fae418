#pragma once

#include <string>
#include <vector>

#include "placement/candidates.h"

// Picks the pools that a job may run in, and puts them in order.
namespace capacity {

struct Chosen {
  std::vector<Terms> terms;          // Never empty. The job starts out in the first.
  std::vector<std::string> dropped;  // "drops h100: ...", for each pool that it names in vain
};

// `may_use` is null, or says why terms that a pool offers will not do, after "pool NAME ...".
using TermsTest = Refusable<> (*)(const Submission&, const Terms&);
Refusable<Chosen> choose_pools(const Submission& submission, const NamedPartitions& named,
                               const std::vector<std::string>& allowed, PartitionTest slurm_has,
                               TermsTest may_use = nullptr);

// Why the broker could not send the job elsewhere once Slurm has allocated it. Empty if it could.
std::string why_unmovable(const JobRequest& job);

}  // namespace capacity
