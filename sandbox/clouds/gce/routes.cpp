#include "sandbox/clouds/gce/routes.h"

#include "capacity/text.h"

namespace capacity::standins::gce {
namespace {

Json get_template(Project& project, const Call& call) {
  const auto scope = call.names.size() == 3 ? "regions/" + call.names[1] : "global";
  const auto path =
      fmt::format("projects/{}/{}/instanceTemplates/{}", call.names[0], scope, call.names.back());
  return existing(project, project.templates, path_of(project, path)).json;
}

Json get_zone_operation(Project& project, const Call& call) {
  return existing(project, project.operations, in_zone(call.zone(), "operations", call.name()))
      .json;
}

// Google charges filtered lists to a quota of their own, once a project has many operations.
Json list_operations(Project& project, const Call& call) {
  if (project.most_searches && call.query.contains("filter")) {
    const auto now = project.world.now();
    std::erase_if(project.searches, [&](Time time) { return time + 1min <= now; });
    if (std::ssize(project.searches) >= *project.most_searches) {
      throw Refusal{403, "rateLimitExceeded",
                    "Quota exceeded for quota metric 'Filtered list cost overhead'"};
    }
    project.searches.push_back(now);
  }
  return list_under(project, call, project.operations, in_zone(call.zone(), "operations"));
}

// Our quotas are kept by source, so the smallest of those that share a metric stands for it.
Json get_region(Project& project, const Call& call) {
  // Google lists none here for newer GPUs.
  static const std::map<std::string, std::string> metrics = {
      {"", "N2_CPUS"}, {"a100", "NVIDIA_A100_GPUS"}, {"l4", "NVIDIA_L4_GPUS"}};
  std::map<std::string, double> limits{{"INSTANCES", World::kPlenty}};
  for (const auto& [source, pool] : project.pools) {
    const bool listed = metrics.contains(pool.gpu);
    auto metric = listed ? metrics.at(pool.gpu) : "INSTANCES";
    const auto& kind = pool.sources.front().kind;
    if (listed && (kind == "dws" || kind == "spot")) {
      limits.emplace(metric, 0);
      if (pool.gpus == 0) metric = "CPUS";
      metric.insert(0, "PREEMPTIBLE_");
    }
    const double each = !listed ? 1 : pool.gpus > 0 ? pool.gpus : pool.cpus;
    const auto limit = each * project.world.quota(source);
    auto& kept = limits[metric];
    kept = kept == 0 ? limit : std::min(kept, limit);
  }
  Json region = {{"kind", "compute#region"}, {"name", call.names.at(1)}};
  for (const auto& [metric, limit] : limits) {
    region["quotas"].push_back({{"metric", metric}, {"limit", limit}, {"usage", 0.0}});
  }
  return region;
}

const Route kRoutes[] = {
    {"GET", "zones/*/instances", "instances.list", "instances.list",
     [](Project& p, const Call& c) {
       return list_under(p, c, p.instances, in_zone(c.zone(), "instances"));
     }},
    {"GET", "zones/*/instances/*", "instances.get", "instances.get",
     [](Project& p, const Call& c) {
       return existing(p, p.instances, in_zone(c.zone(), "instances", c.name())).json;
     }},
    {"POST", "zones/*/instances/bulkInsert", "instances.bulkInsert", "instances.create",
     bulk_insert},
    {"DELETE", "zones/*/instances/*", "instances.delete", "instances.delete", delete_instance},

    {"GET", "global/instanceTemplates", "instanceTemplates.list", "instanceTemplates.list",
     [](Project& p, const Call& c) { return list_under(p, c, p.templates, "global/"); }},
    {"GET", "global/instanceTemplates/*", "instanceTemplates.get", "instanceTemplates.get",
     get_template},
    {"GET", "regions/*/instanceTemplates/*", "regionInstanceTemplates.get", "instanceTemplates.get",
     get_template},
    {"POST", "global/instanceTemplates", "instanceTemplates.insert", "instanceTemplates.create",
     insert_template},
    {"DELETE", "global/instanceTemplates/*", "instanceTemplates.delete", "instanceTemplates.delete",
     delete_template},

    {"GET", "zones/*/instanceGroupManagers", "instanceGroupManagers.list",
     "instanceGroupManagers.list",
     [](Project& p, const Call& c) {
       return list_under(p, c, p.groups, in_zone(c.zone(), "instanceGroupManagers"));
     }},
    {"GET", "zones/*/instanceGroupManagers/*", "instanceGroupManagers.get",
     "instanceGroupManagers.get",
     [](Project& p, const Call& c) {
       return existing(p, p.groups, in_zone(c.zone(), "instanceGroupManagers", c.name())).json;
     }},
    {"POST", "zones/*/instanceGroupManagers", "instanceGroupManagers.insert",
     "instanceGroupManagers.create", insert_group},
    {"DELETE", "zones/*/instanceGroupManagers/*", "instanceGroupManagers.delete",
     "instanceGroupManagers.delete", delete_group},
    {"DELETE", "zones/*/instanceGroups/*", "instanceGroups.delete", "instanceGroups.delete",
     delete_plain_group},
    {"POST", "zones/*/instanceGroupManagers/*/deleteInstances",
     "instanceGroupManagers.deleteInstances", "instanceGroupManagers.update", delete_members},

    {"POST", "zones/*/instanceGroupManagers/*/resizeRequests", "resizeRequests.insert",
     "instanceGroupManagers.update", insert_request},
    {"GET", "zones/*/instanceGroupManagers/*/resizeRequests/*", "resizeRequests.get",
     "instanceGroupManagers.get", get_request},
    {"POST", "zones/*/instanceGroupManagers/*/resizeRequests/*/cancel", "resizeRequests.cancel",
     "instanceGroupManagers.update", cancel_request},

    {"GET", "zones/*/operations", "zoneOperations.list", "zoneOperations.list", list_operations},
    {"GET", "zones/*/operations/*", "zoneOperations.get", "zoneOperations.get", get_zone_operation},
    {"POST", "zones/*/operations/*/wait", "zoneOperations.wait", "zoneOperations.get",
     get_zone_operation},
    {"GET", "global/operations/*", "globalOperations.get", "globalOperations.get",
     [](Project& p, const Call& c) {
       return existing(p, p.operations, "global/operations/" + c.names[1]).json;
     }},

    {"GET", "zones/*/machineTypes/*", "machineTypes.get", "machineTypes.get",
     [](Project& p, const Call& c) { return existing(p, p.machine_types, c.name()); }},
    {"GET", "regions/*", "regions.get", "regions.get", get_region},
    {"GET", "zones/*/reservations/*", "reservations.get", "reservations.get", get_reservation},
    {"GET", "zones/*/reservations/*/reservationBlocks/*", "reservationBlocks.get",
     "reservationBlocks.get", get_block},
    {"GET", "regions/*/resourcePolicies/*", "resourcePolicies.get", "resourcePolicies.get",
     [](Project& p, const Call& c) {
       const auto path = fmt::format("regions/{}/resourcePolicies/{}", c.names[1], c.name());
       return existing(p, p.policies, path).json;
     }},
    {"POST", "regions/*/advice/calendarMode", "advice.calendarMode", "advice.calendarMode", advise},
    {"POST", "zones/*/futureReservations", "futureReservations.insert", "futureReservations.create",
     insert_booking},
    {"GET", "zones/*/futureReservations", "futureReservations.list", "futureReservations.list",
     [](Project& p, const Call& c) {
       return list_under(p, c, p.bookings, in_zone(c.zone(), "futureReservations"));
     }},
};

}  // namespace

const Route* find_route(const WireRequest& request, std::vector<std::string>& names) {
  const auto parts = split(request.path, '/');
  for (const auto& route : kRoutes) {
    const auto pattern = std::string("/compute/v1/projects/*/") + route.pattern;
    const auto wanted = split(pattern, '/');
    bool matches = request.method == route.method && wanted.size() == parts.size();
    names.clear();
    for (std::size_t at = 0; matches && at < parts.size(); ++at) {
      if (wanted[at] == "*") names.emplace_back(parts[at]);
      matches = wanted[at] == "*" ? !parts[at].empty() : wanted[at] == parts[at];
    }
    if (matches) return &route;
  }
  return nullptr;
}

}  // namespace capacity::standins::gce
