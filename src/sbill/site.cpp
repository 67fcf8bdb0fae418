#include "sbill/site.h"

#include <pwd.h>
#include <unistd.h>
#include <cstdlib>
#include <filesystem>

#include "capacity/price.h"
#include "capacity/text.h"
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

  if (config.billing.accounts.empty()) return {};
  accounts = load_accounts(config.billing.accounts);
  if (accounts) config.billing.classes = classes_of(*accounts);
  if (accounts || !needs_classes(config.billing)) return {};
  return tl::unexpected(accounts.error());
}

Result<Month> Site::read_month(std::string_view text) const {
  const auto word = lower(trim(text));
  if (word == "last") return this_month() - std::chrono::months{1};
  return word == "this" ? this_month() : parse_month(text);
}

bool Site::may_be_cut_at(Time time) const {
  const auto is_midnight = [&](const Zone& in) { return in.start_of(in.day_of(time)) == time; };
  return to_epoch(time) % 900 == 0 &&
         (is_midnight(zone) || is_midnight(input_zone) || is_midnight({}));
}

std::string own_name() {
  const auto* entry = getpwuid(getuid());
  return entry != nullptr ? entry->pw_name : std::to_string(getuid());
}

}  // namespace capacity::billing
