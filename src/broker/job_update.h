#pragma once

#include <optional>
#include <string>
#include <vector>

#include "broker/waiters.h"
#include "placement/requote.h"

// What `scapacity update` does to a job, worked out with no I/O.
namespace capacity {

// The new terms of one of Slurm's job records.
struct JobChange {
  Job job;  // This is as it was read.
  Tag tag;
  std::optional<Relocate> relocation;
  // It must first be held, so that it leaves its nodes or, if it has burst, its pool.
  bool must_leave = false;
  bool releases = false;  // The broker has held it, perhaps for what has now changed.
  // Slurm's allocation of it has these orders, which would not be placed under the new terms.
  std::vector<OrderKey> outdated;
};

struct JobUpdate {
  std::vector<JobChange> changes;
  std::vector<std::string> lines;
};

// The records that "42", "42_3" or "42+1" stands for, in any state.
std::vector<const Job*> records_named(const Reading& slurm, const std::string& label);
// Whether the job has not started, and a pool may run it.
bool waits_for_pool(const Config& config, const Job& job);
// Whether two tags agree in all that their owner decides.
bool has_same_terms(std::optional<Tag> one, std::optional<Tag> other);

tl::expected<JobUpdate, Answer> plan_update(const Config& config, const State& state,
                                            const Reading& slurm, const Viewer& viewer,
                                            const std::string& label, const OptionChange& change,
                                            Time now);

}  // namespace capacity
