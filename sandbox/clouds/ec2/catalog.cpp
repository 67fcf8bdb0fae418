// What the site set up beforehand: templates, images, placement groups, and the shapes it uses.
#include <algorithm>

#include "sandbox/clouds/ec2/account.h"
#include "sandbox/clouds/ec2/network.h"

namespace capacity::standins::ec2 {
namespace {

std::string volume_xml(const std::string& device, bool kept) {
  return branch("item", leaf("deviceName", device) +
                            branch("ebs", leaf("deleteOnTermination", kept ? "false" : "true")));
}

}  // namespace

Setup& template_named(Account& account, const Query& query, const std::string& prefix,
                      const Fields& tags) {
  const auto id = query.text(prefix + "LaunchTemplateId");
  const auto name = id.empty() ? query.required(prefix + "LaunchTemplateName") : id;
  auto* setup = account.find_setup(tags, "template", name);
  if (setup == nullptr || name.starts_with("lt-") == id.empty()) {
    throw Refusal{id.empty() ? "InvalidLaunchTemplateName.NotFoundException"
                             : "InvalidLaunchTemplateId.NotFound",
                  fmt::format("The specified launch template, {}, does not exist.", name)};
  }
  return *setup;
}

void require_placement_group(const Account& account, const std::string& name) {
  const bool exists = std::ranges::any_of(account.setups, [&](const auto& entry) {
    return entry.second.source.settings.get("placement_group") == name ||
           entry.second.template_group == name;
  });
  if (!exists) {
    throw Refusal{"InvalidPlacementGroup.Unknown",
                  fmt::format("The placement group '{}' is unknown.", name)};
  }
}

std::string describe_instance_types(Account& account, const Query& query) {
  const auto type = query.required("InstanceType.1");
  const auto* setup = account.find_setup({}, "instance_type", type);
  if (setup == nullptr) {
    throw Refusal{"InvalidInstanceType", "The following instance types do not exist: " + type};
  }
  const auto& pool = setup->pool;
  const int threads = type.starts_with("p6e-gb") || pool.cpus % 2 != 0 ? 1 : 2;
  const auto cpus = leaf("defaultVCpus", pool.cpus) + leaf("defaultCores", pool.cpus / threads) +
                    leaf("defaultThreadsPerCore", threads);
  const auto gpus =
      branch("gpus", branch("item", leaf("name", pool.gpu) + leaf("count", pool.gpus)));
  return branch("instanceTypeSet",
                branch("item", leaf("instanceType", type) + branch("vCpuInfo", cpus) +
                                   network_info_xml(account, type) +
                                   branch("memoryInfo", leaf("sizeInMiB", pool.memory_mb)) +
                                   (pool.gpus > 0 ? branch("gpuInfo", gpus) : "")));
}

std::string describe_template_versions(Account& account, const Query& query) {
  const auto& setup = template_named(account, query, "");
  // The root volume is only made larger, so the image still says whether it is deleted.
  const auto root = leaf("deviceName", "/dev/sda1") + branch("ebs", leaf("volumeSize", 200));
  const auto volumes = branch("item", root) + volume_xml("/dev/sdf", setup.keeps.contains("data"));
  const auto data = leaf("imageId", setup.image) + branch("blockDeviceMappingSet", volumes) +
                    template_interfaces_xml(setup) +
                    branch("placement", leaf("groupName", setup.template_group));
  return branch(
      "launchTemplateVersionSet",
      branch("item", leaf("versionNumber", 1) +
                         leaf("createdBy", fmt::format("arn:aws:iam::{}:user/admin", kAccountId)) +
                         branch("launchTemplateData", data)));
}

std::string describe_images(Account& account, const Query& query) {
  const auto id = query.required("ImageId.1");
  for (const auto& [name, setup] : account.setups) {
    if (setup.image != id) continue;
    const auto root = volume_xml("/dev/sda1", setup.keeps.contains("root"));
    return branch("imagesSet",
                  branch("item", leaf("imageId", id) + leaf("platformDetails", setup.platform) +
                                     branch("blockDeviceMapping", root)));
  }
  throw Refusal{"InvalidAMIID.NotFound", fmt::format("The image id '[{}]' does not exist", id)};
}

std::string describe_placement_groups(Account& account, const Query& query) {
  const auto name = query.required("GroupName.1");
  require_placement_group(account, name);
  return branch("placementGroupSet",
                branch("item", leaf("groupName", name) + leaf("strategy", "cluster") +
                                   leaf("groupArn", account.arn("placement-group/" + name))));
}

std::string describe_reserved_instances(Account& account, const Query& query) {
  std::string items;
  for (const auto& [name, setup] : account.setups) {
    const auto type = setup.source.settings.get("instance_type");
    if (setup.zonal_reserved_instance &&
        query.passes_filters({{"state", "active"}, {"instance-type", type}})) {
      items +=
          branch("item", leaf("reservedInstancesId", "ri-" + name) + leaf("instanceType", type) +
                             leaf("availabilityZone", setup.source.zones.front()) +
                             leaf("scope", "Availability Zone"));
    }
  }
  return branch("reservedInstancesSet", items);
}

}  // namespace capacity::standins::ec2
