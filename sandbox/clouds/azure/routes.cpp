// Resource Manager's calls.
#include <fnmatch.h>
#include <algorithm>
#include <array>

#include "capacity/text.h"
#include "sandbox/clouds/azure/catalog.h"
#include "sandbox/clouds/azure/definition.h"

namespace capacity::standins::azure {
namespace {

const std::string& compute() {
  static const std::string prefix = "Microsoft.Compute/virtualMachines/";
  return prefix;
}

// The path's first `count` segments.
std::string scope_of(const WireRequest& request, std::size_t count) {
  const auto parts = split(request.path, '/');
  return join({parts.begin(), parts.begin() + static_cast<std::ptrdiff_t>(count) + 1}, "/");
}

Vm* find_vm(Subscription& subscription, const WireRequest& request, const std::string& action) {
  const auto id = scope_of(request, 8);
  subscription.authorize(compute() + action, id);
  const auto found = subscription.vms.find(lower(id));
  return found != subscription.vms.end() && found->second.status.exists ? &found->second : nullptr;
}

Vm& require_vm(Subscription& subscription, const WireRequest& request, const std::string& action) {
  auto* vm = find_vm(subscription, request, action);
  if (vm != nullptr) return *vm;
  // Until Resource Manager learns that a VM has gone, Compute answers for it with its own code.
  const auto former = subscription.vms.find(lower(scope_of(request, 8)));
  if (former != subscription.vms.end() &&
      subscription.world.now() < former->second.changed + 1min) {
    throw Refusal{404, "NotFound", "The entity was not found in this Azure location."};
  }
  throw Refusal{404, "ResourceNotFound", "The Resource was not found."};
}

Json instance_view(const Status& status) {
  Json view;
  view["statuses"].push_back({{"code", "ProvisioningState/" + status.provisioning}});
  if (status.provisioning.starts_with("failed")) {
    view["statuses"][0]["message"] =
        "Allocation failed. We do not have sufficient capacity for the requested VM size.";
  }
  if (!status.power.empty()) view["statuses"].push_back({{"code", "PowerState/" + status.power}});
  return view;
}

Json model_of(const Subscription& subscription, const Vm& vm) {
  auto model = vm.model;
  model["id"] = subscription.id_of(vm);
  model["name"] = vm.name;
  model.emplace("location", "eastus");
  if (model.contains("/properties/osProfile"_json_pointer)) {
    model["properties"]["osProfile"].erase("customData");
  }
  return model;
}

WireReply accepted(Subscription& subscription, const Vm& vm, int status,
                   const std::string& body = {}) {
  subscription.operations.push_back(lower(subscription.id_of(vm)));
  const auto url = fmt::format(
      "{}/subscriptions/{}/providers/Microsoft.Compute/locations/eastus/operations/"
      "{}?api-version=2022-08-01",
      subscription.world.url, subscription.id, subscription.operations.size() - 1);
  return {.status = status, .body = body, .headers = {{"Azure-AsyncOperation", url}}};
}

// For each VM under the path's scope that the caller may read, the entries that `describe` gives.
WireReply list_of(Subscription& subscription, const WireRequest& request, const std::string& action,
                  const std::function<std::vector<Json>(Vm&, Status)>& describe) {
  const auto scope = request.path.substr(0, lower(request.path).find("/providers/"));
  if (split(scope, '/').size() > 3) subscription.authorize(action, scope);
  Json body = {{"value", Json::array()}};
  const auto after = field(request.query, "$skiptoken");
  std::string last;
  for (auto& [key, vm] : subscription.vms) {
    if (key <= after || !key.starts_with(lower(scope + "/")) || !subscription.allows(action, key))
      continue;
    const auto status = subscription.listed(vm);
    if (!status.exists) continue;
    if (body["value"].size() >= subscription.world.page_size) {
      body["nextLink"] = subscription.next_link(request, last);
      break;
    }
    for (const auto& entry : describe(vm, status)) body["value"].push_back(entry);
    last = key;
  }
  return {.body = body.dump()};
}

WireReply list_vms(Subscription& subscription, const WireRequest& request) {
  return list_of(subscription, request, compute() + "read", [&](Vm& vm, Status status) {
    auto model = model_of(subscription, vm);
    if (field(request.query, "statusOnly") != "true") return std::vector(1, model);
    vm.seen = true;
    if (subscription.hides_power) status.power.clear();
    // Azure gives this list's resource groups in capitals.
    auto shouted = vm;
    std::ranges::transform(shouted.group, shouted.group.begin(), ::toupper);
    return std::vector(1, Json{{"id", subscription.id_of(shouted)},
                               {"name", vm.name},
                               {"location", model["location"]},
                               {"properties", {{"instanceView", instance_view(status)}}}});
  });
}

Json interface_of(const Subscription& subscription, const Vm& vm, int number) {
  Json configuration = {{"name", "primary"}, {"properties", {{"primary", true}}}};
  if (!vm.address.empty()) configuration["properties"]["privateIPAddress"] = vm.address_of(number);
  Json interface = {{"name", fmt::format("{}-{}", vm.name, number)},
                    {"properties", {{"primary", number == 0}}}};
  interface["properties"]["virtualMachine"]["id"] = subscription.id_of(vm);
  interface["properties"]["ipConfigurations"].push_back(configuration);
  return interface;
}

// Azure promises no order, so the primary comes last.
WireReply list_interfaces(Subscription& subscription, const WireRequest& request) {
  return list_of(subscription, request, "Microsoft.Network/networkInterfaces/read",
                 [&](const Vm& vm, const Status& /*status*/) {
                   std::vector<Json> interfaces;
                   for (int number = vm.interfaces - 1; number >= 0; --number) {
                     interfaces.push_back(interface_of(subscription, vm, number));
                   }
                   return interfaces;
                 });
}

WireReply get_vm(Subscription& subscription, const WireRequest& request) {
  return {.body = model_of(subscription, require_vm(subscription, request, "read")).dump()};
}

WireReply get_instance_view(Subscription& subscription, const WireRequest& request) {
  return {.body =
              instance_view(require_vm(subscription, request, "instanceView/read").status).dump()};
}

WireReply start_vm(Subscription& subscription, const WireRequest& request) {
  auto& vm = require_vm(subscription, request, "start/action");
  if (vm.status.power == "deallocating" || vm.status.provisioning == "deleting") {
    throw Refusal{409, "Conflict", "Another operation on the VM is in progress."};
  }
  subscription.require_quota(vm);
  if (vm.status.power != "running" && !vm.busy()) {
    subscription.set(vm, {true, "starting", "updating"});
  }
  return accepted(subscription, vm, 202);
}

WireReply deallocate_vm(Subscription& subscription, const WireRequest& request) {
  auto& vm = require_vm(subscription, request, "deallocate/action");
  subscription.set(vm, {true, "deallocating", "updating"});
  return accepted(subscription, vm, 202);
}

std::string source_selling(const Subscription& subscription, const Json& model) {
  const auto size = model.at("/properties/hardwareProfile/vmSize"_json_pointer).get<std::string>();
  const auto tagged = model.value("/tags/slurm-capacity-source"_json_pointer, "");
  std::string found;
  for (const auto& [name, setup] : subscription.sources) {
    if (setup.second.settings.get("size") == size && (found.empty() || name == tagged))
      found = name;
  }
  if (found.empty())
    throw Refusal{400, "InvalidParameter", "The value for the VM size is not valid."};
  return found;
}

WireReply put_vm(Subscription& subscription, const WireRequest& request) {
  const auto* existing = find_vm(subscription, request, "write");
  const auto model = Json::parse(request.body);
  vet_definition(subscription, request.path, model);
  if (existing != nullptr)
    return accepted(subscription, *existing, 200, model_of(subscription, *existing).dump());
  const auto parts = split(request.path, '/');
  const auto& network = model.at("properties").at("networkProfile");
  Vm draft{.group = std::string(parts[4]),
           .name = std::string(parts[8]),
           .source = source_selling(subscription, model),
           .model = model,
           .leaves_parts = leaves_parts(model),
           .interfaces = static_cast<int>(network.at("networkInterfaceConfigurations").size()),
           .status = {.exists = false}};
  subscription.require_quota(draft);
  auto& vm = subscription.add(std::move(draft));
  subscription.set(vm, {true, "", "creating"});
  return accepted(subscription, vm, 201, model_of(subscription, vm).dump());
}

WireReply delete_vm(Subscription& subscription, const WireRequest& request) {
  auto* vm = find_vm(subscription, request, "delete");
  if (vm == nullptr) return {.status = 204};
  subscription.authorize("Microsoft.Compute/disks/delete", request.path);
  subscription.authorize("Microsoft.Network/networkInterfaces/delete", request.path);
  const auto& power = vm->status.power;
  subscription.set(
      *vm, {true, power.empty() || power == "deallocated" ? power : "stopping", "deleting"});
  return accepted(subscription, *vm, 202);
}

WireReply get_operation(Subscription& subscription, const WireRequest& request) {
  const auto number = parse_count(split(request.path, '/').back()).value_or(-1);
  if (number < 0 || number >= std::ssize(subscription.operations)) {
    throw Refusal{404, "NotFound", "The operation was not found."};
  }
  const auto& key = subscription.operations[static_cast<std::size_t>(number)];
  subscription.authorize("Microsoft.Compute/locations/operations/read", key);
  auto& vm = subscription.vms.at(key);
  vm.seen = true;
  Json body = {{"status", vm.busy() ? "InProgress" : "Succeeded"}};
  if (vm.status.provisioning.starts_with("failed")) {
    body = {{"status", "Failed"},
            {"error", {{"code", "AllocationFailed"}, {"message", "Allocation failed."}}}};
  }
  return {.body = body.dump()};
}

struct Route {
  std::string name;
  std::string pattern;
  WireReply (*answer)(Subscription&, const WireRequest&);
};

const Route* find_route(const WireRequest& request) {
  static const auto routes = [] {
    const std::string group = " /subscriptions/*/resourceGroups/*/providers/";
    const auto vm = group + compute() + "*";
    const std::string permissions = "Microsoft.Authorization/permissions";
    return std::vector<Route>{
        {"virtualMachines.listAll",
         "GET /subscriptions/*/providers/Microsoft.Compute/virtualMachines", list_vms},
        {"virtualMachines.list", "GET" + group + "Microsoft.Compute/virtualMachines", list_vms},
        {"networkInterfaces.list", "GET" + group + "Microsoft.Network/networkInterfaces",
         list_interfaces},
        {"virtualMachines.get", "GET" + vm, get_vm},
        {"virtualMachines.instanceView", "GET" + vm + "/instanceView", get_instance_view},
        {"virtualMachines.start", "POST" + vm + "/start", start_vm},
        {"virtualMachines.deallocate", "POST" + vm + "/deallocate", deallocate_vm},
        {"virtualMachines.createOrUpdate", "PUT" + vm, put_vm},
        {"virtualMachines.delete", "DELETE" + vm, delete_vm},
        {"operations.get",
         "GET /subscriptions/*/providers/Microsoft.Compute/locations/*/operations/*",
         get_operation},
        {"resourceSkus.list", "GET /subscriptions/*/providers/Microsoft.Compute/skus", list_skus},
        {"permissions.list", "GET" + group + permissions, list_permissions},
        {"permissions.list", "GET" + group + "*/*/*/providers/" + permissions, list_permissions},
        {"permissions.list", "GET" + group + "*/*/*/*/*/providers/" + permissions,
         list_permissions},
        {"permissions.list", "GET" + group + "*/*/*/*/*/*/*/providers/" + permissions,
         list_permissions},
        {"usage.list", "GET /subscriptions/*/providers/Microsoft.Compute/locations/*/usages",
         list_usages},
        {"galleryImages.get", "GET" + group + "Microsoft.Compute/galleries/*/images/*",
         get_gallery_image},
        {"availabilitySets.get", "GET" + group + "Microsoft.Compute/availabilitySets/*",
         get_availability_set},
    };
  }();
  const auto line = request.method + " " + request.path;
  const auto found = std::ranges::find_if(routes, [&](const Route& route) {
    return fnmatch(route.pattern.c_str(), line.c_str(), FNM_PATHNAME | FNM_CASEFOLD) == 0;
  });
  return found == routes.end() ? nullptr : &*found;
}

}  // namespace

std::string route_of(const WireRequest& request) {
  const auto* route = find_route(request);
  return route == nullptr ? "" : route->name;
}

WireReply answer_route(Subscription& subscription, const WireRequest& request) {
  const auto* route = find_route(request);
  if (route == nullptr)
    throw Refusal{404, "InvalidResourceType", "The resource type could not be found."};
  if (field(request.query, "api-version").empty()) {
    throw Refusal{400, "MissingApiVersionParameter",
                  "The api-version query parameter is required."};
  }
  if (lower(split(request.path, '/')[2]) != lower(subscription.id)) {
    throw Refusal{404, "SubscriptionNotFound", "The subscription could not be found."};
  }
  try {
    return route->answer(subscription, request);
  } catch (const Json::exception& error) {
    throw Refusal{400, "InvalidRequestContent", error.what()};
  }
}

}  // namespace capacity::standins::azure
