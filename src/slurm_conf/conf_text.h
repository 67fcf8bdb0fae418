#pragma once

#include <string>
#include <string_view>
#include <vector>

// The syntax of Slurm's files, read so that one value can be changed and all else left as it was.
namespace capacity {

// Each has its line end, and any lines that continue it, so together they are the text again.
std::vector<std::string> logical_lines(std::string_view text);

// One KEY=VALUE, and where it lies in its line.
struct FieldAt {
  std::string key;
  std::string value;  // without quotes
  std::size_t begin = 0;
  std::size_t end = 0;
};
std::vector<FieldAt> fields_of(std::string_view line);

// The line with another value in that field. An empty value takes the field out, and the result is
// empty if the line had no other.
std::string with_value(std::string line, const FieldAt& field, const std::string& value);

// The file that an Include line names; empty for any other line.
std::string included_by(std::string_view line);

}  // namespace capacity
