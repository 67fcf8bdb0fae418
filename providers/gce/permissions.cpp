#include "providers/gce/permissions.h"

#include "providers/gce/names.h"

namespace capacity::gce {
namespace {

// The reads are among them, because nothing is released in a round that cannot look.
std::vector<Permission> to_release(const Source& source) {
  std::vector<Permission> all;
  const auto add = [&](const char* name, std::string trial) {
    all.push_back({.name = name, .releases = true, .trial = std::move(trial)});
  };
  add("instances.delete", "DELETE zones/{zone}/instances/{name}");
  if (source.kind == "dws") {
    const std::string group = "zones/{zone}/instanceGroupManagers/{name}";
    add("instanceGroupManagers.delete", "DELETE " + group);
    add("instanceGroups.delete", "DELETE zones/{zone}/instanceGroups/{name}");
    add("instanceGroupManagers.update", "POST " + group + "/resizeRequests/{name}/cancel");
    add("instanceGroupManagers.get", "GET " + group);
    add("instanceGroupManagers.list", "GET zones/{zone}/instanceGroupManagers?maxResults=1");
    add("instanceTemplates.get", "GET global/instanceTemplates/{name}");
    add("instanceTemplates.list", "GET global/instanceTemplates?maxResults=1");
    add("globalOperations.get", "GET global/operations/{name}");
  }
  add("instances.get", "GET zones/{zone}/instances/{name}");
  add("instances.list", "GET zones/{zone}/instances?maxResults=1");
  add("zoneOperations.get", "GET zones/{zone}/operations/{name}");
  if (source.kind == "calendar") {
    add("futureReservations.list", "GET zones/{zone}/futureReservations?maxResults=1");
  }
  return all;
}

// Google asks for these when it makes a machine with the template's disks, network and so on.
std::vector<Permission> to_make_machines() {
  return {{.name = "instances.create"},
          {.name = "instances.setLabels"},
          {.name = "instances.setMetadata", .part = "/metadata/items/"},
          {.name = "instances.setServiceAccount", .part = "/serviceAccounts/"},
          {.name = "instances.setTags", .part = "/tags/items/"},
          {.name = "disks.create", .part = "/initializeParams/"},
          {.name = "disks.setLabels", .part = "/initializeParams/labels/"},
          {.name = "images.useReadOnly", .resource = "/sourceImage"},
          {.name = "subnetworks.use", .resource = "/subnetwork"},
          {.name = "subnetworks.useExternalIp", .resource = "/subnetwork"}};
}

}  // namespace

std::vector<Permission> permissions_of(const Source& source) {
  auto all = to_release(source);
  const auto add = [&](const std::vector<Permission>& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  add(to_make_machines());
  add({{.name = "machineTypes.get"}});
  if (source.kind == "dws") {
    add({{.name = "instanceTemplates.delete", .trial = "DELETE global/instanceTemplates/{name}"},
         {.name = "instanceTemplates.create"},
         {.name = "instanceTemplates.useReadOnly"},
         {.name = "instanceGroupManagers.create"},
         {.name = "instanceGroups.create"}});
  } else {
    add({{.name = "instanceTemplates.get", .resource = site_template_path(source)},
         {.name = "resourcePolicies.use", .resource = "/resourcePolicies/"},
         {.name = "zoneOperations.list", .trial = "GET zones/{zone}/operations?maxResults=1"}});
  }
  if (const auto policy = source.settings.get("workload_policy"); !policy.empty()) {
    add({{.name = "resourcePolicies.get", .resource = policy},
         {.name = "resourcePolicies.use", .resource = policy}});
  }
  const auto reservation = source.settings.get("reservation");
  add({{.name = source.traits.reservation ? "reservations.get" : "regions.get",
        .resource = reservation}});
  if (!block_part(reservation).empty()) {
    add({{.name = "reservationBlocks.get", .resource = reservation}});
  }
  if (source.kind == "calendar") {
    // Google makes a booking's reservation with the rights of whoever booked it.
    add({{.name = "advice.calendarMode"},
         {.name = "futureReservations.create"},
         {.name = "reservations.create"}});
  }
  for (auto& permission : all) permission.name.insert(0, "compute.");
  return all;
}

}  // namespace capacity::gce
