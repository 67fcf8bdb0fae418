#include "sacct/fixed_widths.h"

#include <algorithm>

namespace capacity::billing {

std::optional<FixedWidths> FixedWidths::from_dashes(std::string_view line) {
  if (line.find_first_not_of("- \t") != std::string_view::npos) return std::nullopt;
  FixedWidths widths;
  for (auto at = line.find('-'); at != std::string_view::npos; at = line.find('-', at)) {
    const auto from = at;
    at = std::min(line.find_first_not_of('-', from), line.size());
    widths.spans_.push_back({from, at});
  }
  widths.padded_ = line.ends_with(' ');
  return widths.size() > 1 ? std::optional(widths) : std::nullopt;
}

void FixedWidths::split(std::string_view record, bool may_go_on,
                        std::vector<std::string_view>& cells) const {
  const auto part = [&](std::size_t from, std::size_t to) {
    return record.substr(std::min(from, record.size()), to - from);
  };
  const auto is_gap = [&](std::size_t from, std::size_t to) {
    return part(from, to).find_first_not_of(" \t") == std::string_view::npos;
  };
  if (!is_gap(0, spans_.front().from)) return;
  for (std::size_t i = 0; i < size(); ++i) {
    const auto [from, to] = spans_[i];
    // A number that is too wide pushes the rest of its line along.
    if (!is_gap(to, i + 1 < size() ? spans_[i + 1].from : std::string_view::npos)) return;
    if (may_go_on && padded_ && record.size() < to) return;
    cells.push_back(part(from, to));
  }
}

}  // namespace capacity::billing
