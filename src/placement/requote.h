#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capacity/placement.h"
#include "capacity/pool.h"

// New terms for a job that waits, and whose owner changes its options.
namespace capacity {

struct OptionChange {
  JobOptions given;
  bool no_max_wait = false;  // --max-wait=none
  bool no_max_cost = false;  // --max-cost=none
  bool any_source = false;   // --capacity=any

  bool names_sources() const;
  bool changes_max_cost() const { return given.max_cost || no_max_cost; }
};

// Each word is "--NAME" or "--NAME=VALUE".
Result<OptionChange> read_option_change(const Config& config,
                                        const std::vector<std::string>& words);

// Slurm no longer has a job's request as it was typed, so its size stands for that.
struct WaitingJob {
  Tag tag;                      // It is blank for a job that has none.
  std::optional<Quote> quote;   // The one that binds it in `in`, or that it has been offered there.
  std::optional<Partition> in;  // None while it waits in the site's partitions alone.
  std::string site;             // Those of the site's partitions that Slurm shows for it.
  bool allocated = false;
  Allocation size;  // What it is allocated, or else the least that Slurm expects.
  std::string account;
  std::string qos;
  std::string cluster;
  Seconds limit{};  // Of a resumable job, the work that is left.
  Time earliest_start;
  std::optional<Time> deadline;
  std::int64_t tasks = 1;
  bool in_family = false;
  bool requeueable = true;
  Money used;  // How much of its --max-cost has gone to other runs, or may yet.
  Money done;  // What its slices have cost so far.
};

struct Requote {
  Tag tag;
  std::optional<Choice> destination;  // Where it must go, if it cannot stay in its partition.
  Money most;                         // The most that all its tasks can add to `used`.
  std::vector<std::string> lines;     // The quote, as at submission.
};

// A refusal says what would work.
Result<Requote> requote(const Config& config, const WaitingJob& job, const OptionChange& change);

}  // namespace capacity
