#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace capacity {

// Keeps empty fields; "" gives none.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
// Digits only, and all of the text.
std::optional<std::int64_t> parse_count(std::string_view text);
// Someone else's text, made safe for one line of a log, comment or terminal.
std::string one_line(std::string_view text, std::size_t limit = 300);
// How many characters must be added or removed to make one text of the other.
std::size_t edit_distance(std::string_view a, std::string_view b);
// "1 machine", "2 machines"
std::string counted(std::int64_t count, std::string_view noun);

template <class Range, class Value>
bool contains(const Range& range, const Value& value) {
  return std::find(range.begin(), range.end(), value) != range.end();
}

}  // namespace capacity
