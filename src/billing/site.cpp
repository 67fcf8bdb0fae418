#include "billing/site.h"

#include <date/tz.h>
#include <cstdlib>
#include <filesystem>

#include "capacity/text.h"
#include "config_file/load.h"

namespace capacity::billing {
namespace {

Result<Config> load_billing_config(const std::string& given) {
  const auto path = given.empty() ? config_path() : std::filesystem::path(given);
  std::error_code error;
  const bool named = !given.empty() || std::getenv("CAPACITY_CONF") != nullptr;
  if (!named && !std::filesystem::exists(path, error) && !error) return Config();
  return load_config(path);
}

}  // namespace

Result<Zone> load_zone(const std::string& name) {
  if (lower(name) == "utc" || name == "Etc/UTC" || name == "UTC0") return Zone();
  try {
    const auto* zone = date::locate_zone(name);
    std::vector<Zone::Shift> shifts;
    for (auto time = kAllTime.from; time < kAllTime.to;) {
      const auto info = zone->get_info(time);
      shifts.push_back({time, info.offset});
      time = info.end;
    }
    return Zone(name, std::move(shifts));
  } catch (const std::runtime_error&) {
    return fail("'{}' is not a time zone known here; name one like Europe/Oslo or UTC",
                one_line(name, 40));
  }
}

Result<Zone> local_zone() {
  if (const char* variable = std::getenv("TZ")) {
    const std::string name = variable + (*variable == ':' ? 1 : 0);
    if (!name.starts_with('/')) {
      return load_zone(name.empty() ? "UTC" : name).map_error([](const std::string& error) {
        return "TZ: " + error + ", with --timezone";
      });
    }
  }
  try {
    return load_zone(date::current_zone()->name());
  } catch (const std::runtime_error&) {
    if (!std::filesystem::exists("/etc/localtime")) return Zone();
    return fail("cannot tell this machine's time zone; name it with --timezone");
  }
}

Result<> Site::load() {
  auto loaded = load_billing_config(options.config);
  if (!loaded) return tl::unexpected(loaded.error());
  config = std::move(*loaded);

  const auto input = options.timezone.empty() ? local_zone() : load_zone(options.timezone);
  if (!input) return tl::unexpected(input.error());
  const auto billing =
      config.billing.time_zone.empty() ? input : load_zone(config.billing.time_zone);
  if (!billing) return fail("billing.time_zone: {}", billing.error());
  input_zone = *input;
  zone = *billing;
  return {};
}

}  // namespace capacity::billing
