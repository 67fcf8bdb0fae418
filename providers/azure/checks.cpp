#include "providers/azure/checks.h"

#include <algorithm>

#include "providers/azure/ids.h"
#include "providers/azure/rights.h"
#include "providers/azure/shape.h"
#include "providers/shared/body_overrides.h"
#include "providers/shared/encoding.h"
#include "providers/shared/json_fields.h"
#include "providers/shared/quota.h"

namespace capacity::azure {
namespace {

using Level = Finding::Level;
using Findings = std::vector<Finding>;

std::string apply_policy(const Source& source) {
  return fmt::format("assign what `scapacity policy {}` prints", source.cloud);
}

Finding refused(const CloudError& error, const Source& source, Level level = Level::kError) {
  if (error.kind == CloudError::Kind::kAuth) {
    return {level, error.message, "the secret is missing, wrong or expired; check credentials"};
  }
  if (error.message.starts_with("AuthorizationFailed")) {
    return {level, error.message,
            "signing in works but no role allows this; " + apply_policy(source)};
  }
  return {level, error.message, "check subscription, resource_group and the endpoints"};
}

// "East US" and "eastus" are the same place.
std::string plain_location(const std::string& location) {
  auto plain = lower(location);
  std::erase(plain, ' ');
  return plain;
}

void check_breadth(Api& api, const Fleet& fleet, Findings& findings) {
  const auto& source = fleet.source();
  // One listed VM stands for the rest.
  const auto held = permissions_on(
      api, fleet.is_listed() ? vm_id(api.subscription(), source, fleet.listed().front())
                             : group_id(api.subscription(), source));
  if (!held) return findings.push_back(refused(held.error(), source));
  if (held->roles.empty()) {
    return findings.push_back(
        {Level::kWarning,
         "Azure will not say what this identity may do, so a release may be refused",
         apply_policy(source)});
  }
  for (const char* action : {"Microsoft.Compute/virtualMachines/runCommand/action",
                             "Microsoft.Authorization/roleAssignments/write"}) {
    if (!held->allow(action)) continue;
    findings.push_back({Level::kWarning,
                        fmt::format("this identity has more than it needs, such as {}", action),
                        "remove its other roles, and " + apply_policy(source)});
    return;
  }
}

void check_listed(const Fleet& fleet, const std::map<std::string, Vm>& vms, Findings& findings) {
  for (const auto& name : fleet.listed()) {
    const auto vm = vms.find(name);
    if (vm == vms.end() || !vm->second.exists) {
      findings.push_back(
          {Level::kError, "the resource group has no VM " + name, "create it, or correct vms"});
    } else if (vm->second.has_stopped()) {
      findings.push_back({Level::kWarning, name + " is stopped, and so still billed",
                          "start the broker, which deallocates it"});
    }
  }
}

void check_image(Fleet& fleet, Findings& findings) {
  const auto& source = fleet.source();
  if (image_definition_id(source).empty()) return;
  const auto image = fleet.read_image();
  if (!image) return findings.push_back(refused(image.error(), source, Level::kWarning));
  const auto state = text_at(*image, "properties", "osState");
  const bool has_key = source.settings.has("ssh_public_key");
  if (image->is_null()) {
    findings.push_back({Level::kError, "the gallery has no such image", "correct image"});
  } else if (state == "Generalized" && !has_key) {
    findings.push_back(
        {Level::kError, "the image is generalized, so its VMs need a login", "set ssh_public_key"});
  } else if (state == "Specialized" && has_key) {
    findings.push_back({Level::kError, "the image is specialized, so its VMs take no login",
                        "remove ssh_public_key"});
  }
}

void check_availability_set(Api& api, const Source& source, Findings& findings) {
  const auto set =
      api.call("GET", path_of(availability_set_id(api.subscription(), source)) + kComputeVersion);
  if (!set) return findings.push_back(refused(set.error(), source, Level::kWarning));
  const auto name = source.settings.get("availability_set");
  const auto location = source.settings.get("location");
  const auto make = fmt::format(
      "make one with az vm availability-set create -g {} -l {} -n NAME "
      "--platform-fault-domain-count 1 --platform-update-domain-count 1",
      source.settings.get("resource_group"), plain_location(location));
  const auto error = [&](std::string what) {
    findings.push_back({Level::kError, std::move(what), make});
  };
  if (set->is_null()) {
    error("the resource group has no availability set " + name);
  } else if (plain_location(text_at(*set, "location")) != plain_location(location)) {
    error(fmt::format("the availability set {} is in {}", name, text_at(*set, "location")));
  } else if (text_at(*set, "sku", "name") != "Aligned") {
    error(fmt::format("the availability set {} takes no managed disks", name));
  }
}

// The small letters after a size's number of CPUs are its features, as in "Standard_ND96isr_v5".
bool has_infiniband(const std::string& size) {
  const auto words = split(size, '_');
  return words.size() > 1 && words[1].find('r') != std::string_view::npos;
}

void check_quota(Api& api, const Pool& pool, const Source& source, Findings& findings) {
  const auto size = source.settings.get("size");
  const auto location = plain_location(source.settings.get("location"));
  const auto usages =
      api.list(fmt::format("/subscriptions/{}/providers/Microsoft.Compute/locations/{}/usages{}",
                           url_encode(api.subscription()), url_encode(location), kComputeVersion));
  const auto sku = usages.and_then([&](const auto&) { return find_sku(api, size, location); });
  if (!sku && sku.error().message.starts_with("AuthorizationFailed")) {
    return findings.push_back(
        {Level::kOk, "the quota was not checked, since the role reaches no further than it must"});
  }
  if (!sku) return findings.push_back(refused(sku.error(), source, Level::kWarning));
  if (sku->is_null()) {
    return findings.push_back({Level::kError, fmt::format("{} has no size {}", location, size),
                               "choose one that az vm list-skus shows for it"});
  }
  // Spot has one quota for all families. A constrained size counts every CPU that it is sold with.
  const auto quotas = source.traits.preemptible
                          ? std::vector<std::string>{"lowprioritycores"}
                          : std::vector<std::string>{"cores", lower(text_at(*sku, "family"))};
  const auto each = static_cast<std::int64_t>(capability_of(*sku, "vCPUs").value_or(pool.cpus));
  for (const auto& usage : *usages) {
    const auto name = text_at(usage, "name", "value");
    const auto limit = count_at(usage, "limit");
    if (limit && contains(quotas, lower(name)))
      findings.push_back(quota_finding(pool, name, *limit, each));
  }
}

void check_created(Api& api, Fleet& fleet, const Pool& pool, Findings& findings) {
  const auto& source = fleet.source();
  const auto overrides = read_vm_overrides(source);
  if (!overrides) findings.push_back(broken_overrides(overrides.error()));
  check_image(fleet, findings);
  const auto size = source.settings.get("size");
  if (source.settings.has("availability_set")) {
    check_availability_set(api, source, findings);
  } else if (has_infiniband(size) && pool.max_machines > 1 && !source.traits.preemptible &&
             overrides && !json_at(*overrides, "properties").contains("virtualMachineScaleSet")) {
    findings.push_back({Level::kWarning, size + " has InfiniBand, which will not join these VMs",
                        "set availability_set, if jobs are to use several machines"});
  }
  check_quota(api, pool, source, findings);
}

}  // namespace

std::vector<Finding> check_source(Api& api, Fleet& fleet, const Pool& pool) {
  const auto vms = fleet.list();
  if (!vms) return {refused(vms.error(), fleet.source())};
  Findings findings;
  if (fleet.is_listed()) {
    check_listed(fleet, *vms, findings);
  } else {
    check_created(api, fleet, pool, findings);
  }
  if (std::ranges::count(findings, Level::kError, &Finding::level) > 0) return findings;
  check_breadth(api, fleet, findings);
  findings.push_back({Level::kOk, fleet.is_listed()
                                      ? "a released VM is deallocated, which stops its bill"
                                      : "a released VM is deleted, with its disks and interfaces"});
  return findings;
}

}  // namespace capacity::azure
