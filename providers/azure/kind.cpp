#include <set>

#include "capacity/cloud_kind.h"
#include "capacity/config.h"
#include "capacity/text.h"

namespace capacity {
namespace azure {
namespace {

Result<> check_vm_names(Source& source) {
  std::set<std::string> seen;
  for (const auto& name : source.settings.get<std::vector<std::string>>("vms")) {
    if (name.empty() || name.find('/') != std::string::npos) {
      return fail("vms takes the names of VMs in resource_group, not \"{}\"", one_line(name));
    }
    if (!seen.insert(lower(name)).second) return fail("vms lists {} twice", one_line(name));
  }
  if (seen.empty()) return fail("vms must list at least one VM");
  return {};
}

Result<> check_resource_ids(Source& source) {
  for (const char* key : {"image", "subnet"}) {
    if (!lower(source.settings.get(key)).starts_with("/subscriptions/")) {
      return fail("{} must be a resource id, which starts with /subscriptions/", key);
    }
  }
  return {};
}

}  // namespace
}  // namespace azure

CloudKind azure_kind() {
  using Type = KeySpec::Type;
  const KeySpec group{.name = "resource_group", .required = true, .locates = true};
  // A VM that powers itself off is still billed, so neither kind has a backstop.
  return {.name = "azure",
          .keys = {{.name = "subscription", .required = true, .locates = true},
                   {"credentials", Type::kText, true},
                   {"client_id"},
                   {"endpoint"},
                   {"login_endpoint"},
                   {"metadata_endpoint"},
                   {"ca_file"}},
          .sources = {{"listed",
                       {.fixed_names = true},
                       {group, {"vms", Type::kTextList, true}},
                       azure::check_vm_names},
                      {"on-demand",
                       {},
                       {group,
                        {"location", Type::kText, true},
                        {"size", Type::kText, true},
                        {"image", Type::kText, true},
                        {"subnet", Type::kText, true},
                        {"availability_zone"},
                        {"ssh_public_key"},
                        {"admin_user"}},
                       azure::check_resource_ids}},
          .has_zones = false};
}

}  // namespace capacity
