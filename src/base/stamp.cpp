#include "base/stamp.h"

#include <algorithm>
#include <cctype>
#include <ctime>
#include <string>

#include "capacity/text.h"

namespace capacity {
namespace {

constexpr std::string_view kDigits = "0123456789";

bool take_word(std::string_view& text, std::string_view word) {
  const bool found = text.starts_with(word);
  if (found) text.remove_prefix(word.size());
  return found;
}

std::size_t leading_digits(std::string_view text) {
  return std::min(text.find_first_not_of(kDigits), text.size());
}

// `text` ends with a zero byte, as strptime needs.
std::optional<std::chrono::local_days> take_date(std::string_view& text) {
  for (const char* form : {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%d-%b-%Y", "%d %b %Y",
                           "%a, %d %b %Y", "%b %d, %Y", "%b %d %Y"}) {
    std::tm parts{};
    const char* rest = strptime(text.data(), form, &parts);
    if (rest == nullptr) continue;
    // strptime takes a year of any length, and 2027111 for a date.
    const std::string_view taken(text.data(), rest);
    const bool whole = form[1] == 'Y' ? leading_digits(taken) == (form[2] == '%' ? 8 : 4)
                                      : parts.tm_year + 1900 >= 1000;
    const auto date = std::chrono::year{parts.tm_year + 1900} / (parts.tm_mon + 1) / parts.tm_mday;
    if (!whole || !date.ok()) continue;
    text.remove_prefix(taken.size());
    return std::chrono::local_days{date};
  }
  return std::nullopt;
}

// Hours, minutes and seconds, with or without colons. At least `fewest` of them must be there.
std::optional<Seconds> take_clock(std::string_view& text, int fewest) {
  const auto digits = leading_digits(text);
  const bool has_colons = digits <= 2;
  Seconds clock{};
  int parts = 0;
  for (const Seconds unit : {Seconds{1h}, Seconds{1min}, 1s}) {
    if (parts > 0 && (has_colons ? !take_word(text, ":") : leading_digits(text) == 0)) break;
    // Only the hour may have one digit, since sacct can cut a time short anywhere.
    const std::size_t width = parts == 0 && digits == 1 ? 1 : 2;
    const auto count = leading_digits(text) < width ? 99 : parse_count(text.substr(0, width));
    if (!count || *count > (parts == 0 ? 23 : 59)) return std::nullopt;
    text.remove_prefix(width);
    clock += *count * unit;
    ++parts;
  }
  if (parts == 3 && (take_word(text, ".") || take_word(text, ",")))
    text.remove_prefix(leading_digits(text));
  return parts >= fewest ? std::optional(clock) : std::nullopt;
}

// False unless all of `text` is a zone, or it is empty.
bool read_offset(std::string_view text, Stamp& stamp) {
  if (take_word(text, "z") || take_word(text, "utc") || take_word(text, "gmt")) stamp.offset = 0s;
  if (text.empty()) return true;
  const bool behind = take_word(text, "-");
  const auto offset = behind || take_word(text, "+") ? take_clock(text, 1) : std::nullopt;
  if (!offset) return false;
  stamp.offset = behind ? -*offset : *offset;
  // The zone's name may follow its offset, and adds nothing.
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0; };
  return text.empty() || (take_word(text, " ") && std::ranges::all_of(text, is_letter));
}

}  // namespace

std::optional<Stamp> parse_stamp(std::string_view text) {
  const auto clean = lower(trim(text));
  text = clean;
  const auto date = take_date(text);
  if (!date) return std::nullopt;
  if (text.empty()) return Stamp{*date};

  if (!take_word(text, "t") && !take_word(text, " ") && !take_word(text, ", ") &&
      !take_word(text, "_")) {
    return std::nullopt;
  }
  auto clock = take_clock(text = trim(text), 2);
  if (!clock) return std::nullopt;
  const bool afternoon = take_word(text = trim(text), "pm");
  if (afternoon || take_word(text, "am")) {
    if (*clock < 1h || *clock >= 13h) return std::nullopt;
    clock = *clock % 12h + (afternoon ? 12h : 0h);
  }
  Stamp stamp{*date + *clock, true};
  return read_offset(trim(text), stamp) ? std::optional(stamp) : std::nullopt;
}

}  // namespace capacity
