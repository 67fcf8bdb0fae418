#include <sys/mman.h>
#include <unistd.h>
#include <cstdlib>
#include <cstring>

#include "api/client.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "config/load.h"
#include "hooks/hooks.h"
#include "system/descriptor.h"

namespace capacity::hooks {
namespace {

// "a[1,3],b2" has the items "a[1,3]" and "b2".
std::vector<std::string> hostlist_items(std::string_view list) {
  std::vector<std::string> items;
  bool in_brackets = false;
  for (const auto part : split(list, ',')) {
    (in_brackets ? items.back() += ',' : items.emplace_back()) += part;
    const auto bracket = part.find_last_of("[]");
    if (bracket != std::string_view::npos) in_brackets = part[bracket] == '[';
  }
  return items;
}

// Our nodes are a partition's name and a number. With no config, the name's ending has to do.
bool is_ours(const Result<Config>& config, std::string_view item) {
  const auto stem = item.substr(0, item.find('['));
  const auto dash = stem.find_last_not_of("0123456789");
  if (dash == std::string_view::npos || stem[dash] != '-') return false;
  const auto partition = stem.substr(0, dash);
  if (config) return find_partition(*config, partition).has_value();
  return partition.ends_with("-excl") || partition.ends_with("-semi") ||
         partition.ends_with("-user");
}

std::string others_in(const Result<Config>& config, std::string_view list) {
  auto items = hostlist_items(list);
  std::erase_if(items, [&](const std::string& item) { return is_ours(config, item); });
  return join(items, ",");
}

// The site's own nodes must still power up and down when the rest of the file is broken.
std::string salvage_path(std::string_view key) {
  const auto text = read_file(config_path()).value_or("");
  for (const auto line : split(text, '\n')) {
    const auto at = line.find(key);
    if (at == std::string_view::npos || line.find('#') < at) continue;
    const auto from = line.find('/', at);
    const auto to = line.find_first_of("\"'", from);
    if (to != std::string_view::npos) return std::string(line.substr(from, to - from));
  }
  return "";
}

// A program that reads SLURM_RESUME_FILE must not find our nodes there either.
Descriptor resume_file_for_others(const Result<Config>& config, const char* original) {
  auto file = Json::parse(read_file(original, 64U << 20U).value_or(""), nullptr, false);
  if (!file.is_object()) return Descriptor();
  const auto keeps_nodes = [&](Json& object, std::initializer_list<const char*> keys) {
    bool any = false;
    for (const char* key : keys) {
      if (!object.contains(key) || !object[key].is_string()) continue;
      const auto others = others_in(config, object[key].get<std::string>());
      object[key] = others;
      any = any || !others.empty();
    }
    return any;
  };
  keeps_nodes(file, {"all_nodes", "all_nodes_resume"});
  for (auto& job : std::exchange(file["jobs"], Json::array())) {
    if (keeps_nodes(job, {"nodes", "nodes_resume"})) file["jobs"].push_back(job);
  }
  Descriptor copy(memfd_create("resume", 0));
  return copy.write_all(dump_json(file)) ? std::move(copy) : Descriptor();
}

int run_power_hook(const char* hook, std::string SlurmConfig::*setting, std::string_view nodes) {
  const auto config = load_config();
  const auto others = others_in(config, nodes);
  const bool any_ours = others != nodes;
  // A lost wake-up costs only seconds, so the site's program is not kept waiting for it.
  if (config && any_ours) static_cast<void>(api::ask(config->broker, api::Wake{hook}, {"", 2s}));

  const auto previous =
      config ? config->slurm.*setting : salvage_path(fmt::format("previous_{}", hook));
  // Named as its own predecessor, this hook would run for ever.
  if (others.empty() || previous.empty() || previous.ends_with(fmt::format("/capacity-{}", hook))) {
    return 0;
  }
  const char* original = std::getenv("SLURM_RESUME_FILE");
  const auto file =
      any_ours && original != nullptr ? resume_file_for_others(config, original) : Descriptor();
  if (file)
    setenv("SLURM_RESUME_FILE", fmt::format("/proc/{}/fd/{}", getpid(), file.get()).c_str(), 1);
  execl(previous.c_str(), previous.c_str(), others.c_str(), nullptr);
  fmt::print(stderr, "capacity-{}: cannot run {}: {}\n", hook, previous, std::strerror(errno));
  return 127;
}

}  // namespace

int run_resume(const char* argument) {
  return run_power_hook("resume", &SlurmConfig::previous_resume, argument);
}

int run_suspend(const char* argument) {
  return run_power_hook("suspend", &SlurmConfig::previous_suspend, argument);
}

}  // namespace capacity::hooks
