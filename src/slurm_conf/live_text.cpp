#include "capacity/text.h"
#include "slurm_conf/live.h"

namespace capacity {

std::string LiveSlurm::setting(const std::string& key) const {
  const auto found = settings.find(key);
  return found == settings.end() ? "" : found->second;
}

std::map<std::string, std::string> parse_live_settings(std::string_view text) {
  std::map<std::string, std::string> settings;
  for (const auto line : split(text, '\n')) {
    const auto equals = line.find(" = ");
    if (equals == std::string_view::npos) continue;
    const auto value = trim(line.substr(equals + 3));
    if (value == "(null)" || lower(value) == "none") continue;
    // Where a key may be repeated, Slurm numbers it.
    auto key = trim(line.substr(0, equals));
    if (key.ends_with("[0]")) key.remove_suffix(3);
    settings.emplace(key, value);
  }
  return settings;
}

std::vector<ConfLine> parse_live_records(std::string_view text, std::string_view first_key) {
  std::vector<ConfLine> records;
  for (const auto line : split(text, '\n')) {
    if (!line.starts_with(first_key)) continue;
    auto& fields = records.emplace_back().fields;
    // Free text such as a Reason comes last, and ConfLine::get takes a key's first value.
    for (const auto word : split(line, ' ')) {
      const auto equals = word.find('=');
      if (equals == std::string_view::npos) continue;
      fields.push_back({std::string(word.substr(0, equals)), std::string(word.substr(equals + 1))});
    }
  }
  return records;
}

}  // namespace capacity
