#include "providers/gce/rights.h"

#include <algorithm>

#include "providers/gce/errors.h"
#include "providers/gce/permissions.h"

// The project's answer leaves out what is granted under a condition or on one resource, so its yes
// is believed and its no is not. Compute Engine's own testIamPermissions needs a resource that
// exists, and managed groups have none.
namespace capacity::gce {
namespace {

using Answer = std::optional<bool>;  // none if Google cannot say

// The values in the template whose JSON pointers have this part.
std::vector<std::string> values_in(const Json& site, const std::string& part) {
  std::vector<std::string> values;
  const auto flat = site.flatten();
  for (const auto& entry : flat.items()) {
    if (entry.value().is_null() || entry.key().find(part) == std::string::npos) continue;
    values.push_back(text_at(entry.value()));
  }
  return values;
}

bool is_in_project(const Context& context, const Json& site, const std::string& resource) {
  const auto outside = [&](const std::string& link) {
    return lies_outside(context.api.project(), link);
  };
  if (!resource.starts_with('/')) return !outside(resource);
  return site.is_object() && std::ranges::none_of(values_in(site, resource), outside);
}

// Google checks the right to a call before it looks for the resource.
CloudResult<Answer> try_call(const Context& context, const Permission& permission) {
  const auto call =
      fmt::format(fmt::runtime(permission.trial), fmt::arg("zone", context.source.zones.front()),
                  fmt::arg("name", context.names.unused()));
  const auto space = call.find(' ');
  const auto response = context.api.send(call.substr(0, space), call.substr(space + 1));
  if (!response) return tl::unexpected(response.error());
  if (response->ok() || response->status == 404) return Answer(true);
  const auto error = error_of(*response);
  if (error.kind != CloudError::Kind::kPermanent) return tl::unexpected(error);
  const bool named = error.message.find('\'' + permission.name + '\'') != std::string::npos;
  return response->status == 403 && named ? Answer(false) : Answer();
}

}  // namespace

CloudResult<std::vector<Right>> ask_for_rights(const Context& context) {
  const auto permissions = permissions_of(context.source);
  std::vector<std::string> names;
  names.reserve(permissions.size());
  for (const auto& permission : permissions) names.push_back(permission.name);
  const auto granted = context.api.test_permissions(names);
  if (!granted) return tl::unexpected(granted.error());
  const auto read = read_site_template(context);
  if (!read && read.error().kind != CloudError::Kind::kPermanent) {
    return tl::unexpected(read.error());
  }
  const auto site = read.value_or(Json());

  // A condition on a machine's tags cannot be met by one that does not exist.
  const bool tagged = !values_in(site, "/resourceManagerTags/").empty();
  bool conditional = tagged;
  std::vector<Right> rights;
  // Those that release come first, so their trials show a condition before the rest are judged.
  for (const auto& permission : permissions) {
    if (!permission.part.empty() && values_in(site, permission.part).empty()) continue;
    Answer held;
    if (granted->contains(permission.name)) {
      if (is_in_project(context, site, permission.resource)) held = true;
    } else if (!permission.trial.empty()) {
      const auto tried = try_call(context, permission);
      if (!tried) return tl::unexpected(tried.error());
      held = *tried;
      conditional = conditional || held.value_or(false);
      const bool on_a_machine = permission.trial.find("/instances/") != std::string::npos;
      if (tagged && on_a_machine && !held.value_or(true)) held.reset();
    } else if (permission.resource.empty() && !conditional) {
      held = false;
    }
    if (held) rights.push_back({permission.name, permission.releases, *held});
  }
  return rights;
}

}  // namespace capacity::gce
