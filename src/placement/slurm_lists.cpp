#include <algorithm>
#include <utility>

#include "capacity/placement.h"
#include "capacity/text.h"

namespace capacity {
namespace {

// Far above any real request, and low enough that the product of two cannot overflow.
constexpr std::int64_t kMostCounted = 1'000'000'000;

std::string_view take_until(std::string_view& text, std::string_view separators) {
  const auto field = text.substr(0, text.find_first_of(separators));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

// Digits, and perhaps one of Slurm's binary suffixes. "2080ti" is a type.
std::optional<std::int64_t> read_tres_count(std::string_view text) {
  const auto digits = text.substr(0, text.find_first_not_of("0123456789"));
  const auto suffix = text.substr(digits.size());
  const auto power =
      suffix.size() == 1 ? std::string_view("kKmMgGtTpP").find(suffix[0]) : text.npos;
  if (digits.empty() || (!suffix.empty() && power == text.npos)) return std::nullopt;
  auto count = std::min(parse_count(digits).value_or(kMostCounted), kMostCounted);
  for (std::size_t step = 0; !suffix.empty() && step <= power / 2; ++step) {
    count = std::min(count * 1024, kMostCounted);
  }
  return count;
}

// The name of the list's first entry, and the type and count that follow it.
std::pair<std::string_view, std::string_view> take_gres(std::string_view& tres) {
  auto entry = take_until(tres, ",;");
  if (entry.starts_with("gres:") || entry.starts_with("gres/")) entry.remove_prefix(5);
  const auto name = take_until(entry, ":=");
  return {name, entry};
}

}  // namespace

GpuCount read_gpus(std::string_view tres) {
  GpuCount gpus;
  std::int64_t untyped = 0;
  while (!tres.empty()) {
    auto [name, entry] = take_gres(tres);
    if (name != "gpu") continue;
    auto type = take_until(entry, ":=");
    auto count = read_tres_count(entry.empty() ? type : entry);
    if (entry.empty() && count) type = {};
    if (count == 0) continue;
    if (type.empty()) {
      untyped = count.value_or(1);
      continue;
    }
    gpus.mixed_types = gpus.mixed_types || (!gpus.type.empty() && gpus.type != type);
    gpus.type = type;
    gpus.count = count.value_or(1);
  }
  gpus.count = std::max(gpus.count, untyped);
  return gpus;
}

bool has_other_gres(std::string_view tres) {
  while (!tres.empty()) {
    const auto name = take_gres(tres).first;
    if (name != "gpu" && name != "none") return true;
  }
  return false;
}

std::int64_t count_array_tasks(std::string_view indexes) {
  auto ranges = take_until(indexes, "%");
  std::int64_t tasks = 0;
  while (!ranges.empty()) {
    auto rest = take_until(ranges, ",[]");
    if (rest.empty()) continue;
    auto span = take_until(rest, ":");
    const auto first = parse_count(trim(take_until(span, "-")));
    const auto last = span.empty() ? first : parse_count(trim(span));
    const auto step = rest.empty() ? 1 : parse_count(trim(rest)).value_or(0);
    if (!first || !last || *last < *first || step == 0) return 1;
    tasks += std::min((*last - *first) / step, kMostCounted) + 1;
  }
  return std::clamp<std::int64_t>(tasks, 1, kMostCounted);
}

}  // namespace capacity
