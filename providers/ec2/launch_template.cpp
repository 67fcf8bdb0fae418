#include "providers/ec2/launch_template.h"

#include <cctype>

#include "capacity/text.h"
#include "providers/shared/json_fields.h"

namespace capacity::ec2 {
namespace {

VolumeFates read_volumes(pugi::xml_node mappings) {
  VolumeFates volumes;
  for (const auto item : mappings.children("item")) {
    const auto deleted = item.child("ebs").child("deleteOnTermination");
    // NoDevice takes one of the image's volumes away.
    if (deleted.empty() && item.child("noDevice").empty()) continue;
    volumes[item.child_value("deviceName")] = deleted.text().as_bool(true);
  }
  return volumes;
}

// An interface's members have the same names in a request, but for their capital and these lists.
Json as_arguments(pugi::xml_node node) {
  static const std::map<std::string, std::string> lists = {
      {"groupSet", "Groups"},
      {"ipv4PrefixSet", "Ipv4Prefixes"},
      {"ipv6PrefixSet", "Ipv6Prefixes"},
      {"ipv6AddressesSet", "Ipv6Addresses"},
      {"privateIpAddressesSet", "PrivateIpAddresses"}};
  if (node.first_child().type() == pugi::node_pcdata) return node.child_value();
  auto members = Json::object();
  for (const auto child : node.children()) {
    std::string name = child.name();
    if (name.empty()) continue;
    if (const auto list = lists.find(name); list != lists.end()) {
      for (const auto item : child.children()) members[list->second].push_back(as_arguments(item));
    } else {
      name[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(name[0])));
      members[name] = as_arguments(child);
    }
  }
  return members;
}

CloudResult<LaunchTemplate> describe_template(Api& api, const Recipe& recipe, bool resolve_image) {
  FormFields fields = {{"LaunchTemplateVersion.1", "$Default"}};
  for (const auto& [name, value] : recipe.arguments.at("LaunchTemplate").items()) {
    const auto text = value.is_string() ? value.get<std::string>() : value.dump();
    if (name == "Version") {
      fields.front().second = text;
    } else {
      fields.emplace_back(name, text);
    }
  }
  if (resolve_image) fields.emplace_back("ResolveAlias", "true");
  const auto reply = api.call("DescribeLaunchTemplateVersions", fields);
  if (!reply) return tl::unexpected(reply.error());
  const auto version = reply->document_element().child("launchTemplateVersionSet").child("item");
  const auto data = version.child("launchTemplateData");
  const auto creator = split(version.child_value("createdBy"), ':');  // arn:aws:iam::ACCOUNT:WHO
  LaunchTemplate found{.account = std::string(creator.size() > 4 ? creator[4] : ""),
                       .placement_group = data.child("placement").child_value("groupName"),
                       .image = data.child_value("imageId"),
                       .volumes = read_volumes(data.child("blockDeviceMappingSet")),
                       .interfaces = Json::array()};
  for (const auto item : data.child("networkInterfaceSet").children("item")) {
    found.interfaces.push_back(as_arguments(item));
  }
  return found;
}

CloudResult<std::string> image_id(Api& api, const Recipe& recipe) {
  if (auto id = text_at(recipe.arguments, "ImageId"); !id.empty()) return id;
  auto found = describe_template(api, recipe, false);
  if (found && found->image.starts_with("resolve:")) found = describe_template(api, recipe, true);
  if (!found) return tl::unexpected(found.error());
  return found->image;
}

}  // namespace

CloudResult<LaunchTemplate> read_template(Api& api, const Recipe& recipe) {
  return describe_template(api, recipe, false);
}

CloudResult<Image> read_image(Api& api, const Recipe& recipe) {
  const auto id = image_id(api, recipe);
  if (!id) return tl::unexpected(id.error());
  if (!id->starts_with("ami-")) {
    return cloud_error(CloudError::Kind::kPermanent, "the launch names no image by its id");
  }
  const auto reply = api.call("DescribeImages", {{"ImageId.1", *id}});
  if (!reply) return tl::unexpected(reply.error());
  const auto item = reply->document_element().child("imagesSet").child("item");
  if (item.empty()) return cloud_error(CloudError::Kind::kPermanent, "EC2 does not list " + *id);
  return Image{item.child_value("platformDetails"), read_volumes(item.child("blockDeviceMapping"))};
}

}  // namespace capacity::ec2
