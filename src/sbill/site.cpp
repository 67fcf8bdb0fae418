#include "sbill/site.h"

#include <cstdlib>
#include <filesystem>

#include "config/load.h"
#include "pricing/zones.h"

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
