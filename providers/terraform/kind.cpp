#include <set>

#include "capacity/cloud_kind.h"
#include "capacity/config.h"
#include "capacity/text.h"

namespace capacity {
namespace terraform {
namespace {

Result<> check_instance_names(Source& source) {
  std::set<std::string> seen;
  for (const auto& name : source.settings.get<std::vector<std::string>>("instances")) {
    if (name.empty() || name.find_first_of("\"\\$%, ") != std::string::npos) {
      return fail("instances takes one host name an entry, not \"{}\"", one_line(name));
    }
    if (!seen.insert(name).second) return fail("instances lists {} twice", one_line(name));
  }
  if (seen.empty()) return fail("instances must list at least one instance");
  return {};
}

}  // namespace
}  // namespace terraform

CloudKind terraform_kind() {
  using Type = KeySpec::Type;
  return {.name = "terraform",
          .keys = {{.name = "workspace", .required = true, .locates = true},
                   {"credentials", Type::kText, true},
                   {"variable"},
                   {"addresses_output"},
                   {"endpoint"},
                   {"ca_file"}},
          .sources = {{"listed",
                       {.fixed_names = true},
                       {{"instances", Type::kTextList, true}},
                       terraform::check_instance_names}},
          .has_zones = false};
}

}  // namespace capacity
