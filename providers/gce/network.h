#pragma once

#include <vector>

#include "providers/gce/context.h"

// The network interfaces of the site's template, whose properties are `site`.
namespace capacity::gce {

constexpr const char* kRegionFix = "make one source for each region, with a template of its own";

// Fails if a subnet of the template is in another region than the zone.
Result<> fits_zone(const Json& site, const std::string& zone);
std::vector<Finding> check_network(const Context& context, const Json& site);

}  // namespace capacity::gce
