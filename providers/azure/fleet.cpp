#include "providers/azure/fleet.h"

#include "providers/azure/ids.h"
#include "providers/shared/encoding.h"
#include "providers/shared/json_fields.h"

namespace capacity::azure {
namespace {

constexpr const char* kVms = "/providers/Microsoft.Compute/virtualMachines";
constexpr const char* kInstallTag = "slurm-capacity-install";
constexpr const char* kSourceTag = "slurm-capacity-source";
constexpr const char* kOrderTag = "slurm-capacity-order";

void read_statuses(const Json& instance_view, Vm& vm) {
  vm.exists = true;
  for (const auto& status : json_at(instance_view, "statuses")) {
    const auto code = text_at(status, "code");
    const auto parts = split(code, '/');
    if (parts.size() < 2) continue;
    if (parts[0] == "PowerState" && parts[1] != "unknown") vm.power = parts[1];
    if (parts[0] != "ProvisioningState") continue;
    vm.provisioning = parts[1];
    if (vm.provisioning != "failed") continue;
    const std::string cause(parts.back());
    const auto message = text_at(status, "message");
    vm.failure = {kind_of_code(cause, message), one_line(fmt::format("{}: {}", cause, message))};
    if (vm.failure->kind == CloudError::Kind::kUnknown)
      vm.failure->kind = CloudError::Kind::kNoCapacity;
  }
}

// Azure keeps no letter case in an id.
Vm* vm_with_id(std::map<std::string, Vm>& vms, const std::string& prefix, const std::string& id) {
  const auto plain = lower(id);
  return plain.starts_with(prefix) ? &vms[plain.substr(prefix.size())] : nullptr;
}

void read_addresses(const Json& interface, Vm& vm) {
  const auto& properties = json_at(interface, "properties");
  std::vector<std::string> own;
  for (const auto& configuration : json_at(properties, "ipConfigurations")) {
    const auto address = text_at(configuration, "properties", "privateIPAddress");
    const bool primary = json_at(configuration, "properties", "primary") == true;
    if (!address.empty()) own.insert(primary ? own.begin() : own.end(), address);
  }
  auto& all = vm.addresses;
  all.insert(json_at(properties, "primary") == true ? all.begin() : all.end(), own.begin(),
             own.end());
}

}  // namespace

Fleet::Fleet(Api& api, std::string install_id, Source source)
    : api_(api), install_id_(std::move(install_id)), source_(std::move(source)) {}

std::vector<std::string> Fleet::listed() const {
  auto names = source_.settings.get<std::vector<std::string>>("vms");
  for (auto& name : names) name = lower(name);
  return names;
}

std::string Fleet::group_path() const { return path_of(group_id(api_.subscription(), source_)); }

std::string Fleet::vm_path(const std::string& name) const {
  return path_of(vm_id(api_.subscription(), source_, name));
}

std::vector<std::string> Fleet::names_for(const OrderSpec& order) const {
  std::vector<std::string> names;
  for (int number = 1; number <= order.count; ++number) {
    names.push_back(
        lower(fmt::format("slurm-{}-{}-{}", install_id_.substr(0, 16), order.key.value, number)));
  }
  return names;
}

// No one list has tags, power states and addresses.
CloudResult<std::map<std::string, Vm>> Fleet::list() {
  const auto prefix = lower(vm_id(api_.subscription(), source_, ""));
  std::map<std::string, Vm> vms;
  const auto states =
      api_.list(fmt::format("/subscriptions/{}{}{}&statusOnly=true",
                            url_encode(api_.subscription()), kVms, kComputeVersion));
  if (!states) return tl::unexpected(states.error());
  for (const auto& entry : *states) {
    if (auto* vm = vm_with_id(vms, prefix, text_at(entry, "id"))) {
      read_statuses(json_at(entry, "properties", "instanceView"), *vm);
    }
  }
  const auto interfaces = api_.list(
      group_path() + "/providers/Microsoft.Network/networkInterfaces?api-version=2022-07-01");
  if (!interfaces) return tl::unexpected(interfaces.error());
  for (const auto& entry : *interfaces) {
    if (auto* vm = vm_with_id(vms, prefix, text_at(entry, "properties", "virtualMachine", "id"))) {
      read_addresses(entry, *vm);
    }
  }
  if (is_listed()) return vms;
  const auto models = api_.list(group_path() + kVms + kComputeVersion);
  if (!models) return tl::unexpected(models.error());
  for (const auto& entry : *models) {
    if (text_at(entry, "tags", kInstallTag) == install_id_ &&
        text_at(entry, "tags", kSourceTag) == source_.name) {
      vms[lower(text_at(entry, "name"))].order = text_at(entry, "tags", kOrderTag);
    }
  }
  return vms;
}

CloudResult<> Fleet::refresh(const std::string& name, Vm& vm) {
  return api_.call("GET", vm_path(name) + "/instanceView" + kComputeVersion)
      .map([&](const Json& view) {
        vm = {.addresses = vm.addresses, .order = vm.order};
        if (!view.is_null()) read_statuses(view, vm);
      });
}

bool Fleet::is_off(const Vm& vm) const {
  const bool settled = vm.provisioning == "succeeded" || vm.provisioning == "failed";
  return !vm.exists || (is_listed() && settled && vm.power == "deallocated");
}

bool Fleet::was_evicted(const Vm& vm) const {
  return source_.traits.preemptible && vm.power.starts_with("deallocat") &&
         vm.provisioning != "creating" && vm.provisioning != "deleting";
}

CloudResult<Json> Fleet::read_image() {
  const auto id = image_definition_id(source_);
  if (id.empty()) return Json();
  return api_.call("GET", path_of(id) + "?api-version=2021-07-01");
}

CloudResult<Additions> Fleet::read_additions() {
  if (is_listed()) return Additions{};
  const auto overrides = read_vm_overrides(source_);
  if (!overrides) return tl::unexpected(overrides.error());
  const auto image = read_image();
  // A role may reach only one version of the image, and most images demand nothing.
  if (!image && image.error().kind != CloudError::Kind::kPermanent) {
    return tl::unexpected(image.error());
  }
  return Additions{image.value_or(Json()), *overrides};
}

CloudResult<> Fleet::bring_up(const std::string& name, const OrderKey& key,
                              const Additions& additions) {
  const std::map<std::string, std::string> tags = {
      {kInstallTag, install_id_}, {kSourceTag, source_.name}, {kOrderTag, key.value}};
  const auto reply =
      is_listed() ? api_.call("POST", vm_path(name) + "/start" + kComputeVersion)
                  : api_.call("PUT", vm_path(name) + kComputeVersion,
                              vm_definition(api_.subscription(), source_, name, tags, additions));
  return reply.map([](const Json& /*body*/) {});
}

CloudResult<> Fleet::take_down(const std::string& name) {
  const auto reply = is_listed()
                         ? api_.call("POST", vm_path(name) + "/deallocate" + kComputeVersion)
                         : api_.call("DELETE", vm_path(name) + kComputeVersion);
  if (reply || is_not_found(reply.error())) return {};
  return tl::unexpected(reply.error());
}

}  // namespace capacity::azure
