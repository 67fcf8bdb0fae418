#include "capacity/pool.h"

#include <algorithm>
#include <array>

#include "capacity/text.h"

namespace capacity {
namespace {

struct ModeWords {
  Mode mode;
  std::string_view name;
  std::string_view suffix;
};
constexpr std::array<ModeWords, 3> kModes{{{Mode::kExclusive, "exclusive", "-excl"},
                                           {Mode::kSemiStatic, "semi-static", "-semi"},
                                           {Mode::kUserExclusive, "user-exclusive", "-user"}}};

const ModeWords& words_of(Mode mode) { return kModes.at(static_cast<std::size_t>(mode)); }

bool offers(const Pool& pool, Mode mode) {
  return !pool.sources.empty() && (mode == Mode::kExclusive || warm_set(pool, mode) != nullptr);
}

template <class Named>
const Named* find_named(const std::vector<Named>& all, std::string_view name) {
  const auto found = std::ranges::find(all, name, &Named::name);
  return found == all.end() ? nullptr : &*found;
}

bool keeps_after_failure(const Pool& pool, const Source& source) {
  return source.traits.queues && pool.keep_after_failure > 0s;
}

}  // namespace

std::string_view mode_name(Mode mode) { return words_of(mode).name; }

std::optional<Mode> parse_mode(std::string_view name) {
  const auto* found = std::ranges::find(kModes, name, &ModeWords::name);
  return found == kModes.end() ? std::nullopt : std::optional(found->mode);
}

const Pool* find_pool(const Config& config, std::string_view name) {
  return find_named(config.pools, name);
}

const Source* find_source(const Pool& pool, std::string_view name) {
  return find_named(pool.sources, name);
}

const Source* find_source(const Config& config, std::string_view name) {
  for (const auto& pool : config.pools) {
    if (const auto* source = find_source(pool, name)) return source;
  }
  return nullptr;
}

const WarmSet* warm_set(const Pool& pool, Mode mode) {
  if (mode == Mode::kExclusive) return nullptr;
  const auto& set = mode == Mode::kSemiStatic ? pool.semi_static : pool.user_exclusive;
  return set ? &*set : nullptr;
}

std::vector<Mode> modes_of(const Pool& pool) {
  std::vector<Mode> modes;
  for (const auto& words : kModes) {
    if (offers(pool, words.mode)) modes.push_back(words.mode);
  }
  return modes;
}

std::vector<std::string> default_sources(const Pool& pool) {
  std::vector<std::string> names;
  for (const auto& source : pool.sources) {
    if (!source.traits.preemptible) names.push_back(source.name);
  }
  return names;
}

std::string partition_name(const Pool& pool, Mode mode) {
  return pool.name + std::string(words_of(mode).suffix);
}

int node_count(const Pool& pool, Mode mode) {
  const auto* set = warm_set(pool, mode);
  // A machine that must stay overlaps with its replacement, and each window has names of its own.
  int count = set == nullptr
                  ? pool.max_machines
                  : set->max_machines + (set->idle ? set->min_machines : set->max_machines);
  for (const auto& window : pool.windows) count += window.machines;
  return count;
}

std::string node_name(const Pool& pool, Mode mode, int number) {
  return fmt::format("{}-{}", partition_name(pool, mode), number);
}

std::optional<Partition> find_partition(const Config& config, std::string_view name) {
  for (const auto& words : kModes) {
    if (!name.ends_with(words.suffix)) continue;
    const auto* pool = find_pool(config, name.substr(0, name.size() - words.suffix.size()));
    if (pool != nullptr && offers(*pool, words.mode)) return Partition{pool, words.mode};
  }
  return std::nullopt;
}

std::optional<Partition> partition_of_node(const Config& config, std::string_view node) {
  const auto dash = node.rfind('-');
  if (dash == std::string_view::npos || !parse_count(node.substr(dash + 1))) return std::nullopt;
  return find_partition(config, node.substr(0, dash));
}

std::int64_t usable_memory_mb(const Pool& pool) {
  // Page tables grow with the machine; the kernel's image and crash area do not.
  const auto kernel = std::max<std::int64_t>(pool.memory_mb / 20, 512);
  return pool.memory_mb - std::min(kernel, pool.memory_mb / 2);
}

Seconds longest_limit(const Pool& pool, const WarmSet& set) {
  return set.lease - lease_needed(pool, 0s);
}

Seconds lease_needed(const Pool& pool, Seconds limit) {
  return limit + pool.boot_allowance + pool.margin;
}

std::optional<Seconds> longest_limit(const Pool& pool, const Source& source) {
  if (!source.traits.max_lease) return std::nullopt;
  return *source.traits.max_lease - lease_needed(pool, 0s);
}

Seconds time_kept(const Pool& pool, const Source& source, Seconds keep) {
  return std::max(keep, keeps_after_failure(pool, source) ? pool.keep_after_failure : 0s);
}

Seconds lease_wanted(const Pool& pool, const Source& source, Seconds limit, Seconds keep) {
  const auto rerun =
      keeps_after_failure(pool, source) ? pool.early_failure + pool.keep_after_failure : 0s;
  // A machine is kept for the user's next job, so the lease must hold one as long as this one.
  const auto next_job = keep > 0s ? keep + limit : 0s;
  return std::clamp(lease_needed(pool, limit) + std::max(rerun, next_job), source.traits.min_lease,
                    source.traits.max_lease.value_or(Seconds::max()));
}

Seconds shortest_slice(Seconds longest, Seconds ahead) {
  using std::chrono::minutes;
  const auto worth = std::max(std::min<Seconds>(longest / 4, 6h), 2 * ahead + 1s);
  return std::min(std::chrono::ceil<minutes>(worth), std::chrono::floor<minutes>(longest));
}

Money rate_of(const Pool& pool, const Source& source) { return source.rate.value_or(pool.rate); }

bool is_cheaper(const Pool& pool, const Source& source, const Source& other) {
  const auto cost = [&](const Source& one) {
    return std::pair(rate_of(pool, one), one.traits.prepaid ? Money{} : one.price);
  };
  return cost(source) < cost(other);
}

}  // namespace capacity
