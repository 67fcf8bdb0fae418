#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/config.h"

// What follows from a pool's config: its Slurm names, leases and charges.
namespace capacity {

std::string_view mode_name(Mode mode);
std::optional<Mode> parse_mode(std::string_view name);

const Pool* find_pool(const Config& config, std::string_view name);
const Source* find_source(const Pool& pool, std::string_view name);
const Source* find_source(const Config& config, std::string_view name);
// Null for exclusive mode, and for a mode that the pool does not offer.
const WarmSet* warm_set(const Pool& pool, Mode mode);
// None for a pool of the site's own nodes.
std::vector<Mode> modes_of(const Pool& pool);
// What a job gets when it names no source: all that are not preemptible, in order.
std::vector<std::string> default_sources(const Pool& pool);

// One pool in one mode, as Slurm sees it.
struct Partition {
  const Pool* pool = nullptr;
  Mode mode = Mode::kExclusive;
};

// "a100-excl". Its nodes are "a100-excl-1" to "a100-excl-<node_count>".
std::string partition_name(const Pool& pool, Mode mode);
int node_count(const Pool& pool, Mode mode);
std::string node_name(const Pool& pool, Mode mode, int number);
std::optional<Partition> find_partition(const Config& config, std::string_view name);
std::optional<Partition> partition_of_node(const Config& config, std::string_view node);

// What Slurm may hand out on one machine: its kernel keeps part of the advertised memory.
std::int64_t usable_memory_mb(const Pool& pool);
// The longest time limit that a new machine of a warm set can serve.
Seconds longest_limit(const Pool& pool, const WarmSet& set);

// The shortest lease on a new machine that lets a job run to its limit.
Seconds lease_needed(const Pool& pool, Seconds limit);
// The longest time limit that a new machine of this source can serve; none if there is no bound.
std::optional<Seconds> longest_limit(const Pool& pool, const Source& source);
// The longest that machines may be kept, at the user's cost, after an exclusive job.
Seconds time_kept(const Pool& pool, const Source& source, Seconds keep);
// The lease to ask for: what is needed, and as much of the time kept as the source allows.
Seconds lease_wanted(const Pool& pool, const Source& source, Seconds limit, Seconds keep);

// The shortest slice that is worth a start, where a lease allows slices of `longest`. The job's
// signal comes `ahead` of the end.
Seconds shortest_slice(Seconds longest, Seconds ahead);

Money rate_of(const Pool& pool, const Source& source);
// Orders sources by what the job is charged, and then by what one more machine costs the site.
bool is_cheaper(const Pool& pool, const Source& source, const Source& other);

}  // namespace capacity
