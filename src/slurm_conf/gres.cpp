#include "slurm_conf/gres.h"

#include <set>

#include "capacity/text.h"
#include "config/values.h"
#include "slurm_conf/conf_text.h"

namespace capacity {

std::vector<ConfLine> gres_lines(std::string_view text) {
  std::vector<ConfLine> lines;
  for (const auto& line : logical_lines(text)) {
    ConfLine read;
    for (const auto& field : fields_of(line)) {
      const auto key = lower(field.key);
      read.fields.push_back(
          {key, key == "name" || key == "autodetect" ? lower(field.value) : field.value});
    }
    if (!read.fields.empty()) lines.push_back(std::move(read));
  }
  return lines;
}

bool applies_to(const ConfLine& line, const std::string& node) {
  const auto names = line.get("nodename");
  return names.empty() ||
         contains(parse_node_list(names).value_or(std::vector<std::string>{}), node);
}

bool names_gpus_of(const std::vector<ConfLine>& lines, const CloudNodes& nodes) {
  std::set<std::string> left(nodes.names.begin(), nodes.names.end());
  for (const auto& line : lines) {
    if (line.get("name") != "gpu") continue;
    for (const auto& name :
         parse_node_list(line.get("nodename")).value_or(std::vector<std::string>{}))
      left.erase(name);
  }
  return left.empty();
}

std::vector<int> device_numbers(std::string_view files) {
  // Without their folders, the files are written like a list of nodes.
  std::string names;
  for (const auto part : split(files, ',')) {
    names += fmt::format("{}{}", names.empty() ? "" : ",", part.substr(part.rfind('/') + 1));
  }
  std::vector<int> numbers;
  for (const auto& name : parse_node_list(names).value_or(std::vector<std::string>{})) {
    const auto number = parse_count(name.substr(name.find_last_not_of("0123456789") + 1));
    if (number) numbers.push_back(static_cast<int>(*number));
  }
  return numbers;
}

}  // namespace capacity
