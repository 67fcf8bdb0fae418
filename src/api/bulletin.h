#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/result.h"
#include "capacity/tag.h"
#include "capacity/text.h"

// What the broker tells the job_submit plugin, which cannot ask, in a file that anyone may read.
namespace capacity {

constexpr std::size_t kLongestPauseReason = 200;
// In bytes. The classes may take half of it.
constexpr std::size_t kLargestBulletin = 8U << 20U;
// How often the plugin looks at the file.
constexpr std::chrono::milliseconds kBulletinLook{100};

struct Bulletin {
  std::map<std::string, std::string> pauses;  // The reason of each paused pool, which may be empty.
  std::set<std::string> site_features;
  // Null if the broker has not read them. There may be many, so only the pointers are compared.
  std::shared_ptr<const Classes> classes;

  bool operator==(const Bulletin&) const = default;
};

constexpr std::string_view kBulletinHeader = "slurm-capacity bulletin 1\n";

// "classes lab=academic firm=industry". It is one line, so an empty list differs from none.
inline std::string format_classes(const Classes& classes) {
  std::string line = "classes";
  for (const auto& [account, name] : classes)
    line += fmt::format(" {}={}", name_as_word(account), name_as_word(name));
  return line + '\n';
}

inline Classes parse_classes(std::string_view line) {
  Classes classes;
  for (const auto word : split(line, ' ')) {
    if (const auto names = split(word, '='); names.size() == 2)
      classes.emplace(name_from_word(names[0]), name_from_word(names[1]));
  }
  return classes;
}

inline std::string format_bulletin(const Bulletin& bulletin) {
  std::string text(kBulletinHeader);
  for (const auto& [pool, reason] : bulletin.pauses)
    text += fmt::format("pause {} {}\n", pool, one_line(reason, kLongestPauseReason));
  for (const auto& feature : bulletin.site_features)
    text += fmt::format("feature {}\n", one_line(feature, feature.size()));
  if (bulletin.classes) text += format_classes(*bulletin.classes);
  return text;
}

// A later release may add lines, so those that are not known are passed over.
inline std::optional<Bulletin> parse_bulletin(std::string_view text) {
  if (!text.starts_with(kBulletinHeader)) return std::nullopt;
  Bulletin bulletin;
  for (const auto line : split(text, '\n')) {
    const auto rest = line.substr(line.find(' ') + 1);
    if (line.starts_with("feature ")) bulletin.site_features.emplace(rest);
    if (line.substr(0, line.find(' ')) == "classes")
      bulletin.classes = std::make_shared<const Classes>(parse_classes(line));
    if (!line.starts_with("pause ")) continue;
    const auto pool = rest.substr(0, rest.find(' '));
    bulletin.pauses.emplace(pool, one_line(trim(rest.substr(pool.size())), kLongestPauseReason));
  }
  return bulletin;
}

// One line for a job that may run in these pools. It is empty if none of them is paused.
inline std::string pause_line(const Bulletin& bulletin, const std::vector<std::string>& pools) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& pool : pools) {
    if (const auto pause = bulletin.pauses.find(pool); pause != bulletin.pauses.end())
      by_reason[pause->second].push_back(pool);
  }
  std::vector<std::string> parts;
  parts.reserve(by_reason.size());
  for (const auto& [reason, paused] : by_reason) {
    parts.push_back(fmt::format("an admin has paused orders for {} {}{}{}",
                                paused.size() == 1 ? "pool" : "pools", join(paused, ", "),
                                reason.empty() ? "" : ": ", reason));
  }
  return join(parts, "; ");
}

}  // namespace capacity
