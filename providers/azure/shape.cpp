#include "providers/azure/shape.h"

#include <cctype>

#include "providers/shared/encoding.h"
#include "providers/shared/json_fields.h"

namespace capacity::azure {
namespace {

// Only the name tells, and only for newer sizes: "Standard_NC24ads_A100_v4".
std::string gpu_in_name(const std::string& size) {
  const auto words = split(size, '_');
  for (std::size_t i = 2; i < words.size(); ++i) {
    const auto word = words[i];
    if (word.size() > 1 && std::isupper(static_cast<unsigned char>(word[0])) != 0 &&
        word.find_first_of("0123456789") != std::string_view::npos) {
      return std::string(word);
    }
  }
  return "";
}

}  // namespace

CloudResult<Json> find_sku(Api& api, const std::string& size, const std::string& location) {
  const auto skus = api.list(fmt::format(
      "/subscriptions/{}/providers/Microsoft.Compute/skus?$filter={}&api-version=2021-07-01",
      api.subscription(), url_encode("location eq '" + location + "'")));
  if (!skus) return tl::unexpected(skus.error());
  for (const auto& sku : *skus) {
    if (text_at(sku, "resourceType") == "virtualMachines" &&
        lower(text_at(sku, "name")) == lower(size))
      return sku;
  }
  return Json();
}

std::optional<double> capability_of(const Json& sku, const std::string& name) {
  for (const auto& capability : json_at(sku, "capabilities")) {
    if (text_at(capability, "name") != name) continue;
    const auto value = json_or_null(text_at(capability, "value"));
    if (value.is_number()) return value.get<double>();
  }
  return std::nullopt;
}

Result<MachineShape> find_shape(Api& api, const std::string& size, const std::string& location) {
  if (location.empty()) return fail("name its location, as in --zone eastus");
  const auto sku = find_sku(api, size, location);
  if (!sku) return tl::unexpected(sku.error().message);
  if (sku->is_null()) return fail("{} has no such size", one_line(location));
  const auto number = [&](const char* name) { return capability_of(*sku, name).value_or(0); };
  // A constrained size has fewer CPUs available than it is sold with. No size tells its sockets.
  return MachineShape{
      .cpus = static_cast<int>(capability_of(*sku, "vCPUsAvailable").value_or(number("vCPUs"))),
      .memory_mb = static_cast<std::int64_t>(number("MemoryGB") * 1024),
      .gpu = gpu_in_name(text_at(*sku, "name")),
      .gpus = static_cast<int>(number("GPUs")),
      .threads_per_core = static_cast<int>(number("vCPUsPerCore"))};
}

}  // namespace capacity::azure
