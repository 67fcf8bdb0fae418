#pragma once

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>

#include "base/json.h"
#include "capacity/text.h"
#include "pricing/credit.h"
#include "system/files.h"

// Reads the members of the billing directory's JSON. People edit these files, so every fault is
// thrown as Damage in words of our own.
namespace capacity::billing::stored {

struct Damage : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class Value>
Value field(const Json& json, const char* key) {
  if (!json.is_object() || !json.contains(key)) throw Damage(fmt::format("\"{}\" is missing", key));
  try {
    return json[key].get<Value>();
  } catch (const Json::exception&) {
    throw Damage(fmt::format("\"{}\" cannot be {}", key, one_line(dump_json(json[key]), 40)));
  }
}

template <class Value>
Value field_or(const Json& json, const char* key, Value absent) {
  return json.contains(key) ? field<Value>(json, key) : absent;
}

// `parse` gives an optional or a Result.
template <class Parse>
auto parsed(const Json& json, const char* key, Parse parse) {
  const auto text = field<std::string>(json, key);
  const auto value = parse(text);
  if (!value) throw Damage(fmt::format("\"{}\" cannot be \"{}\"", key, one_line(text, 40)));
  return *value;
}

template <class Enum, class Words>
Enum word(const Json& json, const char* key, const Words& words) {
  return parsed(json, key, [&](std::string_view text) {
    const auto* found = std::ranges::find(words, text);
    return found == words.end() ? std::nullopt
                                : std::optional(static_cast<Enum>(found - words.begin()));
  });
}

inline JobRef job_in(const Json& json) {
  return parsed(json, "job", [](std::string_view text) {
    return text.empty() ? std::optional(JobRef{}) : parse_job(text);
  });
}

inline Json parse_json(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::parse_error& error) {
    const auto line =
        std::ranges::count(text.substr(0, std::max<std::size_t>(error.byte, 1) - 1), '\n');
    throw Damage(line == 0 ? "it is not valid JSON"
                           : fmt::format("it is not valid JSON at line {}", line + 1));
  } catch (const Json::exception&) {
    throw Damage("it holds a number that is too large");
  }
}

// It is no damage if a file is from a later release.
struct TooNew : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline int version_in(const Json& json, int newest) {
  const auto version = field<int>(json, "version");
  if (version >= 1 && version <= newest) return version;
  throw TooNew(fmt::format("it has version {}, which needs a newer sbill", version));
}

// Turns what `read` throws into an error. `place` is where it has got to, such as "line 3".
template <class Read, class Place>
auto reading(const std::filesystem::path& path, Read read, Place place)
    -> Result<decltype(read())> {
  try {
    if constexpr (std::is_void_v<decltype(read())>) {
      read();
      return {};
    } else {
      return read();
    }
  } catch (const TooNew& error) {
    return fail("cannot read {}: {}", path.string(), error.what());
  } catch (const Damage& error) {
    const std::string at = place();
    return fail("{} is damaged; restore it from a backup ({}{})", path.string(),
                at.empty() ? "" : at + ": ", error.what());
  }
}

inline Json undoing_json(const Undoing& undoing) {
  return {{"reason", undoing.reason}, {"time", format_time(undoing.time)}, {"by", undoing.by}};
}

inline Undoing undoing_in(const Json& json) {
  return {field<std::string>(json, "reason"), parsed(json, "time", parse_time),
          field<std::string>(json, "by")};
}

// Reads a file whose list `key` has objects. A file that is not there has none.
template <class Entry, class Read>
Result<std::vector<Entry>> read_list(const std::filesystem::path& path, int newest, const char* key,
                                     Read read) {
  std::error_code error;
  if (!std::filesystem::exists(path, error) && !error) return {};
  const auto text = read_file(path, 256U << 20U);
  if (!text) return tl::unexpected(text.error());
  int position = 0;
  return reading(
      path,
      [&] {
        const auto json = parse_json(*text);
        version_in(json, newest);
        std::vector<Entry> entries;
        for (const auto& entry : field<std::vector<Json>>(json, key))
          entries.push_back(read(entry, ++position));
        return entries;
      },
      [&] { return position == 0 ? "" : fmt::format("entry {}", position); });
}

// Reads a file of JSON lines: a head that counts the rest, and the rest. It stops after the head if
// `read_head` gives false.
template <class Head, class Rest>
Result<> read_lines(const std::filesystem::path& path, Head read_head, Rest read_line) {
  std::ifstream file(path);
  if (!file) return fail("cannot read {}: {}", path.string(), std::strerror(errno));
  std::int64_t number = 1;
  return reading(
      path,
      [&] {
        std::string text;
        std::getline(file, text);
        const auto head = parse_json(text);
        if (!read_head(head)) return;
        while (std::getline(file, text)) {
          ++number;
          read_line(parse_json(text));
        }
        if (field<std::int64_t>(head, "lines") != number - 1)
          throw Damage("lines were added or lost");
      },
      [&] { return fmt::format("line {}", number); });
}

// Equal lines stand once, and all in order, so that the same bill gives the same file.
inline Result<> write_lines(const std::filesystem::path& path, Json head,
                            std::vector<std::string> texts) {
  std::ranges::sort(texts);
  texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
  head["lines"] = texts.size();
  texts.insert(texts.begin(), dump_json(head));
  return write_file(path, join(texts, "\n") + '\n', 0440);
}

}  // namespace capacity::billing::stored
