#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/price.h"

// The pools in which one job may run, and its way to them from the site's own nodes.
namespace capacity {

// What a job was told at submission that it would cost, for one run of one array task. A resumable
// job's covers all its slices.
struct Quote {
  Money most;      // in all
  Money per_hour;  // for the largest allocation that it counted, at `rate`
  Money rate;      // the highest that any of its sources can charge
  QuotedFor payer;

  bool operator==(const Quote&) const = default;
};

// The parts of a job's request that differ from one of its pools to the next. A 0 is left alone.
struct Layout {
  enum class Memory { kAsAsked, kPerNode, kPerCpu };

  int min_nodes = 0;
  int max_nodes = 0;
  int cpus_per_task = 0;
  int cpus_per_node = 0;
  int cpus = 0;
  Memory memory = Memory::kAsAsked;
  std::int64_t memory_mb = 0;  // 0 for a node is all that it has

  bool operator==(const Layout&) const = default;
};

// One pool in which a job may run, and on what terms.
struct Choice {
  std::string pool;
  Mode mode = Mode::kExclusive;
  std::vector<std::string> sources;
  Quote quote;
  Allocation size;  // the most that Slurm gives it there
  Layout layout;

  bool operator==(const Choice&) const = default;
};

struct Burst {
  BurstAfter after;
  bool asked = false;  // by its owner. Otherwise it bursts only while a [burst] table says so.
  // For a job with no --time: what its quote counted. The site's default holds until it bursts.
  Seconds limit{};

  bool operator==(const Burst&) const = default;
};

// "240.00,20.00,2.50"
std::string format_quote(const Quote& quote);
std::optional<Quote> parse_quote(std::string_view text);
// "h100/exclusive/team,per-job/576.00,48.00,6.00/1,8,192,1848320/0,0,0,0,0,1,0"
std::string format_choice(const Choice& choice);
std::optional<Choice> parse_choice(std::string_view text);

// "auto", "never" or a time.
std::string format_burst_after(const BurstAfter& after);
Result<BurstAfter> parse_burst_after(std::string_view text);

// The table under which a job in these partitions bursts without asking, or null.
const BurstRule* find_burst_rule(const Config& config, std::string_view partitions);

}  // namespace capacity
