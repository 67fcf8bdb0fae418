#include "pricing/zones.h"

#include <date/tz.h>
#include <cstdlib>
#include <filesystem>

#include "capacity/text.h"

namespace capacity::billing {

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

}  // namespace capacity::billing
