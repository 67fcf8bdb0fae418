#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/config.h"

namespace capacity {

// job_submit also puts the tag in the job's SPANK environment under this name, because other tools
// overwrite AdminComment. PrologSlurmctld sees it with the prefix SPANK_.
constexpr std::string_view kTagVariable = "CAPACITY_TAG";
// The same for the "ADDRESS PORT" at which a job's srun or salloc listens to slurmctld.
constexpr std::string_view kClientVariable = "CAPACITY_CLIENT";

// What a job was told at submission that it would cost, for one run of one array task.
struct Quote {
  Money most;      // in all
  Money per_hour;  // for the largest allocation that it counted, at `rate`
  Money rate;      // the highest that any of its sources can charge

  bool operator==(const Quote&) const = default;
};

// A job's capacity request.
struct Tag {
  std::string pool;
  Mode mode = Mode::kExclusive;
  std::vector<std::string> sources;  // in the order to try them
  std::optional<Seconds> max_wait;
  std::optional<Money> max_cost;
  Seconds keep{};
  std::optional<Quote> quote;  // none for a scrontab job, whose runs are priced as they come

  bool operator==(const Tag&) const = default;
};

// "capacity:v1 pool=a100 mode=exclusive sources=flex max_wait=2h max_cost=500.00 keep=15m
// quote=245.00,20.00,2.50"
std::string format_tag(const Tag& tag);
// The tag anywhere in an AdminComment.
std::optional<Tag> find_tag(std::string_view comment);
// Puts the tag in place of any old one, and keeps all other text.
std::string with_tag(std::string_view comment, const Tag& tag);
// Puts "[capacity: NOTE]" first, where squeue's narrow column shows it, in place of any old note.
// An empty note only removes the old one.
std::string with_note(std::string_view comment, std::string_view note);

}  // namespace capacity
