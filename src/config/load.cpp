#include "config/load.h"

#include "capacity/text.h"
#include "providers/kinds.h"

namespace capacity {
namespace {

// The core does no I/O, so it cannot tell which time zones there are.
Result<Config> check_time_zones(Config config, const std::filesystem::path& path) {
  for (const auto& pool : config.pools) {
    for (const auto& window : pool.windows) {
      const auto rules = read_file("/usr/share/zoneinfo/" + window.time_zone);
      if (rules && rules->starts_with("TZif")) continue;
      return fail(
          "{}: window {}: this host has no time zone '{}'; write one like Europe/Berlin, "
          "and install tzdata",
          path.string(), window.name, one_line(window.time_zone, 64));
    }
  }
  return config;
}

}  // namespace

Result<Config> load_config(const std::filesystem::path& path) {
  return read_file(path)
      .and_then([&](const auto& text) { return parse_config(text, path.string(), cloud_kinds()); })
      .and_then([&](Config config) { return check_time_zones(std::move(config), path); });
}

Result<Config> load_contacts(const std::filesystem::path& path) {
  return read_file(path).and_then([&](const std::string& text) {
    // The parser refuses a file that sets nothing.
    std::string tables = "route_gpu_jobs = false\n";
    bool is_wanted = false;
    for (const auto line : split(text, '\n')) {
      if (const auto start = trim(line); start.starts_with('['))
        is_wanted = start.starts_with("[broker]") || start.starts_with("[slurm]");
      if (is_wanted) tables += fmt::format("{}\n", line);
    }
    return parse_config(tables, path.string(), {});
  });
}

}  // namespace capacity
