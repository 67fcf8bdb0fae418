#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/config.h"

namespace capacity {

struct OptionSpec {
  const char* name;
  const char* argument;  // null for a flag
  const char* help;
  bool optional = false;  // whether the argument may be left out
};

inline constexpr std::array<OptionSpec, 10> kJobOptions{{
    {"dws", nullptr, "get machines only from Google's Dynamic Workload Scheduler"},
    {"reservation-pool", "NAME", "get machines only from this cloud reservation"},
    {"capacity", "A,B", "try these sources, by name or kind, in this order"},
    {"capacity-mode", "MODE", "exclusive, semi-static or user-exclusive"},
    {"max-wait", "TIME", "end the job, unbilled, if no machine comes in this time"},
    {"max-cost", "AMOUNT", "the most to charge, over all array tasks and runs"},
    {"keep", "TIME", "hold the machines for my next job, at my cost"},
    {"node-class", "NAME", "run on this class of the site's own nodes, such as mpi"},
    {"resumable", "TIME", "run in slices, also on Spot; a loss costs at most TIME of work", true},
    {"burst-after", "TIME|auto|never",
     "go to a pool if the site's nodes have not started it by then"},
}};

// What a user asked for with our options to sbatch, salloc and srun.
struct JobOptions {
  bool dws = false;
  std::string reservation_pool;
  std::vector<std::string> capacity;
  std::optional<Mode> mode;
  std::optional<Seconds> max_wait;
  std::optional<Money> max_cost;
  std::optional<Seconds> keep;
  std::string node_class;
  std::optional<Seconds> resumable;  // the most work that an unannounced loss can cost
  std::optional<BurstAfter> burst_after;

  bool operator==(const JobOptions&) const = default;
};

// `name` is one of kJobOptions. A flag ignores `value`.
Result<> set_option(JobOptions& options, std::string_view name, std::string_view value);

// How Slurm names our SPANK options in a job's SPANK environment. The option's name follows.
constexpr std::string_view kOptionVariablePrefix = "_SLURM_SPANK_OPTION_capacity_";

// A user's defaults, in the comment's form. The SPANK plugin copies them from the environment of
// sbatch, salloc and srun into the job's SPANK environment.
constexpr const char* kDefaultsVariable = "CAPACITY_OPTIONS";

// Sets the options in "--dws --max-cost=500", and leaves the others. An error names `where`.
Result<> read_option_words(JobOptions& options, std::string_view words, std::string_view where);

// Reads "capacity: --dws --max-cost=500" anywhere in a job's comment, up to any semicolon, and
// then the SPANK environment's NAME=VALUE entries, which win.
Result<JobOptions> read_job_options(std::string_view comment,
                                    const std::vector<std::string_view>& spank_environment);
// The defaults in the SPANK environment.
Result<JobOptions> read_default_options(const std::vector<std::string_view>& spank_environment);
// Fills in what `given` leaves open. The three options that name sources count as one.
JobOptions with_defaults(JobOptions given, const JobOptions& defaults);

}  // namespace capacity
