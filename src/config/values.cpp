#include "config/values.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <optional>

#include "capacity/text.h"

namespace capacity {
namespace {

constexpr std::size_t kLongestName = 32;
constexpr std::size_t kMostListedNodes = 10'000;

std::optional<unsigned> day_number(std::string_view text) {
  constexpr std::array<std::string_view, 7> kDays{"sunday",   "monday", "tuesday", "wednesday",
                                                  "thursday", "friday", "saturday"};
  for (unsigned day = 0; day < kDays.size(); ++day) {
    if (text.size() >= 3 && kDays.at(day).starts_with(text)) return day;
  }
  return std::nullopt;
}

// "n1", or "n[03-05,9]" with one pair of brackets.
bool expand_nodes(std::string_view item, std::vector<std::string>& nodes) {
  const auto open = item.find('[');
  const auto close = item.find(']', open);
  if (close == std::string_view::npos) {
    nodes.emplace_back(item);
    return true;
  }
  for (const auto range : split(item.substr(open + 1, close - open - 1), ',')) {
    const auto ends = split(range, '-');
    if (ends.empty() || ends.size() > 2 || ends.back().size() > 9) return false;
    const auto first = parse_count(ends.front());
    const auto last = parse_count(ends.back());
    if (!first || !last || *last < *first) return false;
    for (auto number = *first; number <= *last && nodes.size() <= kMostListedNodes; ++number) {
      nodes.push_back(fmt::format("{}{:0{}}{}", item.substr(0, open), number, ends.front().size(),
                                  item.substr(close + 1)));
    }
  }
  return close > open + 1;
}

}  // namespace

Result<std::string> parse_name(std::string_view text) {
  const bool valid = !text.empty() && text.size() <= kLongestName && text.front() >= 'a' &&
                     text.back() != '-' &&
                     text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == text.npos;
  if (valid) return std::string(text);
  return fail(
      "'{}' is not a valid name; use at most {} lower-case letters, digits and inner hyphens, "
      "starting with a letter",
      one_line(text, 40), kLongestName);
}

Result<std::string> parse_slurm_word(std::string_view text) {
  const auto safe = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.';
  };
  if (!text.empty() && text.size() <= 64 && std::ranges::all_of(text, safe)) {
    return std::string(text);
  }
  return fail("'{}' is not one Slurm name; use at most 64 letters, digits, '_', '-' and '.'",
              one_line(text, 40));
}

Result<std::int64_t> parse_memory(std::string_view text) {
  const auto clean = lower(trim(text));
  double amount = 0;
  const auto* end = std::from_chars(clean.data(), clean.data() + clean.size(), amount).ptr;
  const auto unit = trim(end);
  const auto power = unit.empty() ? std::string_view::npos : std::string_view("mgt").find(unit[0]);
  if (power == std::string_view::npos ||
      !contains(std::array<std::string_view, 3>{"", "b", "ib"}, unit.substr(1))) {
    return fail(R"('{}' is not a size; write it with a unit, like "680G" or "7500M")",
                one_line(text, 40));
  }
  amount *= static_cast<double>(1U << (10 * power));
  if (amount >= 256 && amount <= 1024.0 * 1024 * 1024) return static_cast<std::int64_t>(amount);
  return fail("must be from 256M to 1024T, not {}", one_line(text, 40));
}

Result<Seconds> parse_time_of_day(std::string_view text) {
  const auto fields = split(trim(text), ':');
  if (fields.size() == 2 || fields.size() == 3) {
    const auto hours = parse_count(fields[0]).value_or(99);
    const auto minutes = parse_count(fields[1]).value_or(99);
    const auto seconds = fields.size() == 3 ? parse_count(fields[2]).value_or(99) : 0;
    if (minutes < 60 && seconds < 60 && (hours < 24 || (hours == 24 && minutes + seconds == 0))) {
      return hours % 24 * 1h + minutes * 1min + seconds * 1s;
    }
  }
  return fail(R"('{}' is not a time of day; write it like "09:00" or "17:30")", one_line(text, 40));
}

Result<std::vector<unsigned>> parse_days(std::string_view text) {
  const auto clean = lower(trim(text));
  const auto ends = split(clean == "daily" ? std::string_view("sun-sat") : clean, '-');
  const auto first = ends.empty() || ends.size() > 2 ? std::nullopt : day_number(trim(ends[0]));
  const auto last = first ? day_number(trim(ends.back())) : std::nullopt;
  if (!first || !last) {
    return fail(R"('{}' is not a day; write days like ["mon", "wed"], ["mon-fri"] or ["daily"])",
                one_line(text, 40));
  }
  std::vector<unsigned> days{*first};
  while (days.back() != *last) days.push_back((days.back() + 1) % 7);
  std::ranges::sort(days);
  return days;
}

Result<std::vector<std::string>> parse_node_list(std::string_view text) {
  std::vector<std::string> nodes;
  bool valid = true;
  for (auto rest = text; valid && !rest.empty();) {
    auto end = rest.find(',');
    if (rest.find('[') < end) end = rest.find(',', rest.find(']'));
    valid = expand_nodes(trim(rest.substr(0, end)), nodes);
    rest.remove_prefix(end == std::string_view::npos ? rest.size() : end + 1);
  }
  if (nodes.size() > kMostListedNodes) return fail("lists more than {} nodes", kMostListedNodes);
  const auto is_name = [](const std::string& node) { return parse_slurm_word(node).has_value(); };
  if (valid && std::ranges::all_of(nodes, is_name)) return nodes;
  return fail(R"('{}' is not a list of nodes; write it like "n1" or "n[1-5]")", one_line(text, 40));
}

}  // namespace capacity
