#include <set>

#include "capacity/config.h"
#include "capacity/text.h"

namespace capacity {
namespace openstack {
namespace {

// Ids become parts of URLs and of access rules.
bool is_uuid(std::string_view text) {
  return text.size() == 36 && split(text, '-').size() == 5 &&
         text.find_first_not_of("0123456789abcdef-") == std::string_view::npos;
}

Result<> refine_listed(Source& source) {
  auto servers = source.settings.get<std::vector<std::string>>("servers");
  if (servers.empty()) return fail("servers must list at least one server");
  std::set<std::string> seen;
  for (auto& id : servers) {
    id = lower(id);
    if (!is_uuid(id)) {
      return fail("servers takes ids, not '{}'; openstack server list shows them", one_line(id));
    }
    if (!seen.insert(id).second) return fail("servers lists {} twice", id);
  }
  source.settings.values["servers"] = servers;
  const auto release = source.settings.get("release");
  if (release != "shelve" && release != "stop")
    return fail(R"(release must be "shelve" or "stop")");
  // A server that powers itself off is stopped, but not shelved.
  if (release == "stop") source.traits.backstop = Backstop::kNode;
  return {};
}

Result<> refine_created(Source& source) {
  const auto& settings = source.settings;
  const auto flavor = lower(settings.get("flavor"));
  if (flavor.empty() || flavor.front() == '.' ||
      flavor.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos) {
    return fail("flavor must be an id; openstack flavor list shows them");
  }
  if (!is_uuid(lower(settings.get("image")))) {
    return fail("image must be an id; openstack image list shows them");
  }
  for (const auto& id : settings.get<std::vector<std::string>>("networks")) {
    if (is_uuid(lower(id))) continue;
    return fail("networks takes ids, not '{}'; openstack network list shows them", one_line(id));
  }
  if (settings.get<std::int64_t>("volume_gb", 1) < 1) return fail("volume_gb must be at least 1");
  if (!settings.get<std::string>("overrides_file", "/").starts_with('/')) {
    return fail("overrides_file must be an absolute path");
  }
  return {};
}

}  // namespace
}  // namespace openstack

CloudKind openstack_kind() {
  using Type = KeySpec::Type;
  return {.name = "openstack",
          .keys = {{"credentials", Type::kText, true},
                   {.name = "entry", .locates = true},
                   {"compute_path"},
                   {"ca_file"}},
          .sources = {{"listed",
                       {.fixed_names = true},
                       {{"servers", Type::kTextList, true}, {"release", Type::kText, true}},
                       openstack::refine_listed},
                      {"on-demand",
                       {.idempotent = false},
                       {{"flavor", Type::kText, true},
                        {"image", Type::kText, true},
                        {"networks", Type::kTextList},
                        {"security_groups", Type::kTextList},
                        {"key_name"},
                        {"availability_zone"},
                        {"volume_gb", Type::kInteger},
                        {"overrides_file"}},
                       openstack::refine_created}},
          .has_zones = false};
}

}  // namespace capacity
