#include "slurm_conf/conf_text.h"

#include "capacity/result.h"
#include "capacity/text.h"

namespace capacity {
namespace {

constexpr std::string_view kSpace = " \t\r\n\\";

std::string_view before_comment(std::string_view line) { return line.substr(0, line.find('#')); }

// Reads from `at` to the end of a value, which may be quoted or go on in the next line.
std::string read_value(std::string_view line, std::size_t& at) {
  std::string value;
  for (bool quoted = false; at < line.size(); ++at) {
    const char c = line[at];
    if (c == '"') {
      quoted = !quoted;
    } else if (c == '\\' && line.find('\n', at) != std::string_view::npos &&
               trim(line.substr(at + 1, line.find('\n', at) - at)).empty()) {
      at = line.find('\n', at);
    } else if (quoted || kSpace.find(c) == std::string_view::npos) {
      value += c;
    } else {
      break;
    }
  }
  return value;
}

}  // namespace

std::vector<std::string> logical_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (bool continues = false; !text.empty();) {
    const auto line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    (continues ? lines.back() : lines.emplace_back()) += line;
    continues = line.find('#') == std::string_view::npos && trim(line).ends_with('\\');
    text.remove_prefix(line.size());
  }
  return lines;
}

std::vector<FieldAt> fields_of(std::string_view whole) {
  const auto line = before_comment(whole);
  std::vector<FieldAt> fields;
  for (auto at = line.find_first_not_of(kSpace); at < line.size();
       at = line.find_first_not_of(kSpace, at)) {
    const auto equals = line.find('=', at);
    if (equals == std::string_view::npos) break;
    FieldAt field{.key = std::string(trim(line.substr(at, equals - at))), .begin = at};
    at = std::min(line.find_first_not_of(" \t", equals + 1), line.size());
    field.value = read_value(line, at);
    field.end = at;
    fields.push_back(std::move(field));
  }
  return fields;
}

std::string with_value(std::string line, const FieldAt& field, const std::string& value) {
  if (value.empty()) {
    if (fields_of(line).size() == 1) return "";
    return line.erase(field.begin, field.end - field.begin);
  }
  const auto start = line.find_first_not_of(" \t", line.find('=', field.begin) + 1);
  const bool quoted = start < field.end && line[start] == '"';
  const auto at = std::min(start, field.end);
  return line.replace(at, field.end - at, quoted ? fmt::format("\"{}\"", value) : value);
}

std::string included_by(std::string_view line) {
  constexpr std::string_view kWord = "include";
  const auto text = trim(before_comment(line));
  const auto end = text.find_first_of(" \t");
  if (end != kWord.size() || lower(text.substr(0, end)) != kWord) return "";
  return std::string(trim(text.substr(end)));
}

}  // namespace capacity
