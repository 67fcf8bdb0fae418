#include "sandbox/clouds/azure/catalog.h"

#include "capacity/text.h"

namespace capacity::standins::azure {
namespace {

constexpr const char* kFamily = "standardSiteFamily";

WireReply get_from(const std::map<std::string, Json>& resources, const WireRequest& request) {
  const auto found = resources.find(lower(request.path));
  if (found == resources.end()) {
    throw Refusal{404, "ResourceNotFound", "The Resource was not found."};
  }
  return {.body = found->second.dump()};
}

}  // namespace

// Each role that reaches the scope has an entry of its own.
WireReply list_permissions(Subscription& subscription, const WireRequest& request) {
  const auto scope = request.path.substr(0, request.path.rfind("/providers/"));
  subscription.authorize("Microsoft.Authorization/permissions/read", scope);
  const auto grants = subscription.granted(scope);
  Json body = {{"value", Json::array()}};
  auto at = static_cast<std::size_t>(parse_count(field(request.query, "$skiptoken")).value_or(0));
  for (; at < grants.size() && body["value"].size() < subscription.world.page_size; ++at) {
    body["value"].push_back(
        {{"actions", grants[at].actions}, {"notActions", grants[at].not_actions}});
  }
  if (at < grants.size()) body["nextLink"] = subscription.next_link(request, std::to_string(at));
  return {.body = body.dump()};
}

// The sizes are those that the site's sources name, with their pools' shapes.
WireReply list_skus(Subscription& subscription, const WireRequest& request) {
  subscription.authorize("Microsoft.Compute/skus/read", "/subscriptions/" + subscription.id);
  Json body;
  body["value"].push_back({{"resourceType", "disks"}, {"name", "Premium_LRS"}});
  for (const auto& [name, setup] : subscription.sources) {
    const auto& [pool, source] = setup;
    const auto location = source.settings.get("location");
    const auto filter = field(request.query, "$filter");
    if (location.empty() || (!filter.empty() && filter != "location eq '" + location + "'"))
      continue;
    Json sku = {{"resourceType", "virtualMachines"},
                {"name", source.settings.get("size")},
                {"family", kFamily},
                {"locations", {location}}};
    const auto can = [&](const char* what, auto value) {
      sku["capabilities"].push_back({{"name", what}, {"value", fmt::format("{}", value)}});
    };
    can("vCPUs", pool.cpus);
    can("vCPUsPerCore", pool.cpus % 2 == 0 ? 2 : 1);
    can("MemoryGB", static_cast<double>(pool.memory_mb) / 1024);
    if (pool.gpus > 0) can("GPUs", pool.gpus);
    body["value"].push_back(sku);
  }
  return {.body = body.dump()};
}

// A source's quota limits its family's cores, or for Spot those of all low-priority VMs.
WireReply list_usages(Subscription& subscription, const WireRequest& /*request*/) {
  subscription.authorize("Microsoft.Compute/locations/usages/read",
                         "/subscriptions/" + subscription.id);
  std::map<std::string, int> limits = {
      {"cores", World::kPlenty}, {"lowPriorityCores", World::kPlenty}, {kFamily, World::kPlenty}};
  for (const auto& [name, setup] : subscription.sources) {
    auto& limit = limits[setup.second.kind == "spot" ? "lowPriorityCores" : kFamily];
    limit = std::min(limit, subscription.world.quota(name) * setup.first.cpus);
  }
  Json body;
  for (const auto& [name, limit] : limits) {
    body["value"].push_back(
        {{"unit", "Count"}, {"currentValue", 0}, {"limit", limit}, {"name", {{"value", name}}}});
  }
  return {.body = body.dump()};
}

WireReply get_gallery_image(Subscription& subscription, const WireRequest& request) {
  subscription.authorize("Microsoft.Compute/galleries/images/read", request.path);
  return get_from(subscription.images, request);
}

WireReply get_availability_set(Subscription& subscription, const WireRequest& request) {
  subscription.authorize("Microsoft.Compute/availabilitySets/read", request.path);
  return get_from(subscription.availability_sets, request);
}

}  // namespace capacity::standins::azure
