#include "capacity/choice.h"

#include <array>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity {
namespace {

// Exactly that many numbers, with commas between.
template <std::size_t kCount>
std::optional<std::array<std::int64_t, kCount>> parse_counts(std::string_view text) {
  const auto words = split(text, ',');
  if (words.size() != kCount) return std::nullopt;
  std::array<std::int64_t, kCount> counts{};
  for (std::size_t i = 0; i < kCount; ++i) {
    const auto count = parse_count(words[i]);
    if (!count || *count > INT32_MAX) return std::nullopt;
    counts.at(i) = *count;
  }
  return counts;
}

std::optional<Layout> parse_layout(std::string_view text) {
  const auto counts = parse_counts<7>(text);
  if (!counts) return std::nullopt;
  const auto small = [&](std::size_t i) { return static_cast<int>(counts->at(i)); };
  if (small(5) > static_cast<int>(Layout::Memory::kPerCpu)) return std::nullopt;
  return Layout{small(0),      small(1), small(2),
                small(3),      small(4), static_cast<Layout::Memory>(small(5)),
                counts->back()};
}

}  // namespace

std::string format_quote(const Quote& quote) {
  return fmt::format("{},{},{}", format_exact(quote.most), format_exact(quote.per_hour),
                     format_exact(quote.rate));
}

std::optional<Quote> parse_quote(std::string_view text) {
  const auto amounts = split(text, ',');
  if (amounts.size() != 3) return std::nullopt;
  const auto most = parse_money(amounts[0]);
  const auto per_hour = parse_money(amounts[1]);
  const auto rate = parse_money(amounts[2]);
  return most && per_hour && rate ? std::optional(Quote{*most, *per_hour, *rate}) : std::nullopt;
}

std::string format_choice(const Choice& choice) {
  const auto& [pool, mode, sources, quote, size, layout] = choice;
  return fmt::format("{}/{}/{}/{}/{},{},{},{}/{},{},{},{},{},{},{}", pool, mode_name(mode),
                     join(sources, ","), format_quote(quote), size.machines, size.gpus, size.cpus,
                     size.memory_mb, layout.min_nodes, layout.max_nodes, layout.cpus_per_task,
                     layout.cpus_per_node, layout.cpus, static_cast<int>(layout.memory),
                     layout.memory_mb);
}

std::optional<Choice> parse_choice(std::string_view text) {
  const auto parts = split(text, '/');
  if (parts.size() != 6) return std::nullopt;
  const auto mode = parse_mode(parts[1]);
  const auto sources = split(parts[2], ',');
  const auto quote = parse_quote(parts[3]);
  const auto size = parse_counts<4>(parts[4]);
  const auto layout = parse_layout(parts[5]);
  if (!mode || !quote || !size || size->front() == 0 || !layout) return std::nullopt;
  const auto [machines, gpus, cpus, memory_mb] = *size;
  return Choice{std::string(parts[0]),
                *mode,
                {sources.begin(), sources.end()},
                *quote,
                {static_cast<int>(machines), gpus, cpus, memory_mb},
                *layout};
}

std::string format_burst_after(const BurstAfter& after) {
  if (after.kind == BurstAfter::Kind::kTime) return format_duration(after.time);
  return after.never() ? "never" : "auto";
}

Result<BurstAfter> parse_burst_after(std::string_view text) {
  if (lower(text) == "never") return BurstAfter{};
  if (lower(text) == "auto") return BurstAfter{BurstAfter::Kind::kAuto};
  const auto time = parse_duration(text);
  if (!time) return fail("{}; or write auto or never", time.error());
  return BurstAfter{BurstAfter::Kind::kTime, *time};
}

const BurstRule* find_burst_rule(const Config& config, std::string_view partitions) {
  if (config.bursts.empty()) return nullptr;
  for (const auto name : split(partitions, ',')) {
    if (const auto rule = config.bursts.find(name); rule != config.bursts.end())
      return &rule->second;
  }
  return nullptr;
}

}  // namespace capacity
