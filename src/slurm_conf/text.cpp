#include <algorithm>

#include "slurm_conf/slurm_conf.h"

namespace capacity {

ConfLine& ConfLine::set(std::string_view key, std::string value) {
  const auto found = std::ranges::find(fields, key, &Field::key);
  if (found == fields.end()) {
    fields.push_back({std::string(key), std::move(value)});
  } else {
    found->value = std::move(value);
  }
  return *this;
}

std::string ConfLine::get(std::string_view key) const {
  const auto found = std::ranges::find(fields, key, &Field::key);
  return found == fields.end() ? "" : found->value;
}

std::string ConfLine::text() const {
  std::string line;
  for (const auto& field : fields) {
    line += fmt::format("{}{}={}", line.empty() ? "" : " ", field.key, field.value);
  }
  return line;
}

std::string slurm_conf_text(const SlurmConf& conf) {
  std::string text;
  for (const auto& note : conf.notes) text += fmt::format("# To do: {}\n", note);
  for (const auto& setting : conf.settings) {
    text += fmt::format("# {}{}\n{}={}\n", setting.why,
                        setting.is_list ? " Keep any values that you already list." : "",
                        setting.key, setting.value);
  }
  text += '\n';
  for (const auto& nodes : conf.nodes) text += nodes.node.text() + '\n';
  for (const auto& partition : conf.partitions) text += partition.text() + '\n';
  return text;
}

std::string gres_conf_text(const SlurmConf& conf) {
  std::string text;
  for (const auto& nodes : conf.nodes) {
    if (nodes.gpus > 0) text += nodes.gres.text() + '\n';
  }
  return text;
}

std::string plugstack_conf_text(const SlurmConf& conf) { return conf.plugstack + '\n'; }

}  // namespace capacity
