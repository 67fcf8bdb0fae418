#pragma once

#include <optional>
#include <string>
#include <vector>

#include "placement/terms.h"

// Which pools a job's partitions, constraint, sources and GPU type leave open, and in what order.
namespace capacity {

struct Candidate {
  const Pool* pool = nullptr;
  std::optional<Mode> mode;    // none if the choice is ours
  std::string_view listed_as;  // in --partition
  int rank = 0;                // Its place in the user's list. Within one rank, price decides.
  bool named = false;          // by the user, and not only by a kind of source
};

struct Candidates {
  std::vector<Candidate> pools;
  bool interchangeable = false;  // Any of one rank will do, and not only its cheapest.
};

struct NamedPartitions {
  std::vector<Candidate> ours;
  std::vector<std::string> others;
};

NamedPartitions sort_partitions(const Config& config, const JobRequest& job);
// `allowed` stands for all pools if it is not empty.
Refusable<Candidates> find_candidates(const Submission& submission, std::vector<Candidate> named,
                                      const std::vector<std::string>& allowed);

// Whether the job's --constraint lists only pools and their GPU types, and none of the site's own
// nodes can meet it.
bool is_constrained_to_pools(const Config& config, const JobRequest& job);
// Whether it has no --constraint, or one that the pool's nodes are known to meet.
bool meets_constraint(const Pool& pool, const JobRequest& job);

// "a100 (8 x a100), small (4 CPUs)"
std::string describe_pools(const Config& config);

}  // namespace capacity
