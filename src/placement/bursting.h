#pragma once

#include <optional>
#include <string>
#include <vector>

#include "placement/choices.h"

// Whether a job in the site's own partitions may go to a pool later, and on what terms.
namespace capacity {

struct BurstWish {
  Burst burst;
  const BurstRule* rule = nullptr;  // The partition's table, if it has one.
};

// None unless the job's owner or an admin has chosen that it bursts from `site`.
std::optional<BurstWish> wish_to_burst(const Config& config, const JobRequest& job,
                                       std::string_view site);
// A refusal says why the job stays at the site.
Refusable<Chosen> choose_for_burst(const Submission& submission, const NamedPartitions& named,
                                   const BurstWish& wish, PartitionTest slurm_has);
// Continues the quote's "unless it starts in gpu".
std::string describe_burst(const JobRequest& job, const BurstWish& wish);

}  // namespace capacity
