#include "placement/sources.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity {
namespace {

// --dws is short for --capacity=dws.
constexpr std::string_view kDwsKind = "dws";

bool any_answers_to(const Config& config, std::string_view word) {
  return std::ranges::any_of(config.pools, [&](const Pool& pool) {
    return std::ranges::any_of(pool.sources,
                               [&](const Source& source) { return answers_to(source, word); });
  });
}

std::string list_sources(const Config& config, bool reservations_only) {
  std::vector<std::string> names;
  for (const auto& pool : config.pools) {
    for (const auto& source : pool.sources) {
      if (reservations_only && !source.traits.reservation) continue;
      names.push_back(fmt::format("{} ({}, pool {})", source.name, source.kind, pool.name));
    }
  }
  return names.empty() ? "none" : one_line(join(names, ", "), 600);
}

}  // namespace

bool answers_to(const Source& source, std::string_view word) {
  return source.name == word || source.kind == word;
}

bool narrows_sources(const JobOptions& options) {
  return options.dws || !options.reservation_pool.empty() || !options.capacity.empty();
}

bool names_source_of(const JobOptions& options, const Pool& pool) {
  return std::ranges::any_of(pool.sources, [&](const Source& source) {
    return source.name == options.reservation_pool ||
           (source.name != source.kind && contains(options.capacity, source.name));
  });
}

Result<> check_source_names(const Config& config, const JobOptions& options) {
  if (options.dws && !any_answers_to(config, kDwsKind)) {
    return fail("--dws: this site has no DWS source; --capacity can name: {}",
                list_sources(config, false));
  }
  if (!options.reservation_pool.empty()) {
    const auto* source = find_source(config, options.reservation_pool);
    if (source == nullptr || !source->traits.reservation) {
      return fail("--reservation-pool: '{}' is not a reservation; this site has: {}",
                  one_line(options.reservation_pool, 40), list_sources(config, true));
    }
    if (options.dws) return fail("--dws and --reservation-pool each allow one source; drop one");
  }
  for (const auto& word : options.capacity) {
    if (any_answers_to(config, word)) continue;
    return fail("--capacity: no source has the name or kind '{}'; this site has: {}",
                one_line(word, 40), list_sources(config, false));
  }
  const auto serves = [&](const Pool& pool) { return !accepted_sources(pool, options).empty(); };
  if (options.capacity.empty() || std::ranges::any_of(config.pools, serves)) return {};
  return fail(
      "{} and --capacity={} allow no source in common; drop one, which may be in an #SBATCH line "
      "or the comment",
      options.dws ? "--dws" : "--reservation-pool=" + options.reservation_pool,
      one_line(join(options.capacity, ","), 80));
}

Sources accepted_sources(const Pool& pool, const JobOptions& options) {
  Sources sources;
  sources.reserve(pool.sources.size());
  const auto consider = [&](const Source& source) {
    if (options.dws && source.kind != kDwsKind) return;
    if (!options.reservation_pool.empty() && source.name != options.reservation_pool) return;
    if (!contains(sources, &source)) sources.push_back(&source);
  };
  for (const auto& word : options.capacity) {
    for (const auto& source : pool.sources) {
      if (answers_to(source, word)) consider(source);
    }
  }
  for (const auto& source : pool.sources) {
    if (options.capacity.empty() && (options.resumable || !source.traits.preemptible))
      consider(source);
  }
  return sources;
}

std::vector<std::string> names_of(const Sources& sources) {
  std::vector<std::string> names;
  names.reserve(sources.size());
  for (const auto* source : sources) names.push_back(source->name);
  return names;
}

std::string describe_sources(const Pool& pool) {
  std::vector<std::string> names;
  names.reserve(pool.sources.size());
  for (const auto& source : pool.sources) {
    names.push_back(fmt::format("{} ({})", source.name, source.kind));
  }
  return join(names, ", ");
}

}  // namespace capacity
