#include "providers/openstack/create_body.h"

#include "providers/shared/body_overrides.h"
#include "providers/shared/json_fields.h"

namespace capacity::openstack {
namespace {

// Gives the server one disk to boot from, and has whatever Nova makes for it deleted with it.
void add_disks(const Settings& settings, Json& server) {
  auto disks = server.value("block_device_mapping_v2", Json::array());
  const bool boots = std::any_of(disks.begin(), disks.end(), [](const Json& disk) {
    return count_at(disk, "boot_index") == 0;
  });
  if (!boots && settings.has("volume_gb")) {
    const Json boot = {{"boot_index", 0},
                       {"source_type", "image"},
                       {"destination_type", "volume"},
                       {"volume_size", settings.get<std::int64_t>("volume_gb")}};
    disks.insert(disks.begin(), boot);
  }
  bool from_volume = false;
  for (auto& disk : disks) {
    const auto source = text_at(disk, "source_type");
    if (source == "image") disk.emplace("uuid", settings.get("image"));
    // A volume that exists already is the site's.
    disk["delete_on_termination"] = source != "volume";
    from_volume = from_volume || (count_at(disk, "boot_index") == 0 &&
                                  text_at(disk, "destination_type") != "local");
  }
  if (!disks.empty()) server["block_device_mapping_v2"] = disks;
  if (!from_volume) server["imageRef"] = settings.get("image");
}

}  // namespace

CloudResult<Json> read_server_overrides(const Source& source) {
  constexpr const char* kFinds = "the broker finds its servers by it";
  constexpr const char* kCounts = "the order says how many servers are made";
  static const OverrideRules rules = {
      .reserved = {{"server/name", kFinds},
                   {"server/metadata/slurm-capacity-*", kFinds},
                   {"server/min_count", kCounts},
                   {"server/max_count", kCounts},
                   {"server/flavorRef", "the source's flavor sets it"},
                   {"server/imageRef", "the source's image sets it"},
                   {"server/block_device_mapping", "volumes belong in block_device_mapping_v2"},
                   {"server/block_device_mapping_v2/#/delete_on_termination",
                    "a volume that is made for a server must go with it"}},
      .base64 = {"server/user_data"}};
  return read_body_overrides(source, rules);
}

Json create_body(const Source& source, const std::string& name, int count,
                 const std::map<std::string, std::string>& marks, const Json& overrides) {
  using Texts = std::vector<std::string>;
  const auto& settings = source.settings;
  // Nova checks the quota for all of them at once, and numbers their names.
  Json server = {{"name", name},
                 {"flavorRef", settings.get("flavor")},
                 {"min_count", count},
                 {"max_count", count},
                 {"metadata", marks}};
  for (const auto& id : settings.get<Texts>("networks"))
    server["networks"].push_back({{"uuid", id}});
  if (!server.contains("networks")) server["networks"] = "auto";
  for (const auto& group : settings.get<Texts>("security_groups")) {
    server["security_groups"].push_back({{"name", group}});
  }
  for (const auto* key : {"key_name", "availability_zone"}) {
    if (settings.has(key)) server[key] = settings.get(key);
  }
  Json body = {{"server", server}};
  body.merge_patch(overrides);
  add_disks(settings, body["server"]);
  return body;
}

}  // namespace capacity::openstack
