#include "providers/ec2/recipe.h"

#include <algorithm>

#include "providers/ec2/parameters.h"

namespace capacity::ec2 {
namespace {

using Texts = std::vector<std::string>;

constexpr const char* kReservationSpec = "CapacityReservationSpecification";
constexpr const char* kOnlyReservations = "capacity-reservations-only";

std::string text_at(const Json& json, const std::string& pointer) {
  const Json::json_pointer path(pointer);
  return json.contains(path) && json.at(path).is_string() ? json.at(path).get<std::string>() : "";
}

Json into_reservation(const std::string& id) {
  return {{"CapacityReservationTarget", {{"CapacityReservationId", id}}}};
}

Json configured_arguments(const Source& source) {
  const auto& settings = source.settings;
  const auto launch_template = settings.get("template");
  Json arguments = {
      {"InstanceType", settings.get("instance_type")},
      {"LaunchTemplate",
       {{launch_template.starts_with("lt-") ? "LaunchTemplateId" : "LaunchTemplateName",
         launch_template},
        {"Version", settings.get<std::string>("template_version", "$Latest")}}}};
  if (settings.has("placement_group")) {
    arguments["Placement"]["GroupName"] = settings.get("placement_group");
  }
  if (source.kind == "spot" || source.kind == "capacity-block") {
    arguments["InstanceMarketOptions"]["MarketType"] = source.kind;
  }
  if (settings.has("reservation")) {
    arguments[kReservationSpec] = into_reservation(settings.get("reservation"));
  } else if (source.kind == "reservation") {
    auto& specification = arguments[kReservationSpec];
    specification["CapacityReservationPreference"] = kOnlyReservations;
    if (settings.has("resource_group")) {
      specification["CapacityReservationTarget"]["CapacityReservationResourceGroupArn"] =
          settings.get("resource_group");
    }
  }
  return arguments;
}

bool is_list_of_objects(const Json& json) {
  return json.is_array() &&
         std::all_of(json.begin(), json.end(), [](const Json& item) { return item.is_object(); });
}

// Only the arguments that we read or add to. EC2 judges the rest.
Result<> check_shapes(const Json& arguments) {
  for (const char* name :
       {"Placement", "LaunchTemplate", "InstanceMarketOptions", kReservationSpec}) {
    if (!arguments.value(name, Json::object()).is_object()) {
      return fail("the override's {} must be an object", name);
    }
  }
  for (const char* name : {"NetworkInterfaces", "TagSpecifications"}) {
    if (!is_list_of_objects(arguments.value(name, Json::array()))) {
      return fail("the override's {} must be a list of objects", name);
    }
  }
  for (const auto& specification : arguments.value("TagSpecifications", Json::array())) {
    if (!is_list_of_objects(specification.value("Tags", Json::array()))) {
      return fail("the override's Tags must be a list of objects with Key and Value");
    }
  }
  return {};
}

// EC2 refuses a subnet or security groups beside network interfaces, so they go inside them.
void add_network(Json& arguments, const Source& source, const std::string& zone) {
  const auto subnets = source.settings.get<Texts>("subnets");
  const auto groups = source.settings.get<Texts>("security_groups");
  const auto at =
      static_cast<std::size_t>(std::ranges::find(source.zones, zone) - source.zones.begin());
  const auto fill = [&](Json& holder, const char* groups_name) {
    if (holder.contains("NetworkInterfaceId")) return;
    if (at < subnets.size()) holder.emplace("SubnetId", subnets[at]);
    if (!groups.empty()) holder.emplace(groups_name, groups);
  };
  if (arguments.value("NetworkInterfaces", Json::array()).empty()) {
    fill(arguments, "SecurityGroupIds");
  } else {
    for (auto& interface : arguments["NetworkInterfaces"]) fill(interface, "Groups");
  }
}

void add_marks(Json& arguments, const char* resource_type, const Tags& marks) {
  auto tags = Json::array();
  auto specifications = Json::array();
  for (const auto& specification : arguments.value("TagSpecifications", Json::array())) {
    if (text_at(specification, "/ResourceType") != resource_type) {
      specifications.push_back(specification);
      continue;
    }
    for (const auto& tag : specification.value("Tags", Json::array())) {
      if (!text_at(tag, "/Key").starts_with(kTagPrefix)) tags.push_back(tag);
    }
  }
  for (const auto& [key, value] : marks) tags.push_back({{"Key", key}, {"Value", value}});
  if (!tags.empty()) specifications.push_back({{"ResourceType", resource_type}, {"Tags", tags}});
  arguments["TagSpecifications"] = std::move(specifications);
}

}  // namespace

Result<Recipe> make_recipe(const Source& source, const Json& override_arguments) {
  if (const auto sound = check_shapes(override_arguments); !sound) {
    return tl::unexpected(sound.error());
  }
  if (source.kind == "job-reservation" && override_arguments.contains(kReservationSpec)) {
    return fail(
        "the override's {} would leave the job's own reservation unused; remove it, or "
        "make {} a source of kind \"reservation\"",
        kReservationSpec, source.name);
  }
  Recipe recipe;
  auto& arguments = recipe.arguments;
  arguments = configured_arguments(source);
  arguments.update(override_arguments);
  for (const char* name : kOwnArguments) arguments.erase(name);

  const auto target = fmt::format("/{}/CapacityReservationTarget/", kReservationSpec);
  const auto preference = fmt::format("/{}/CapacityReservationPreference", kReservationSpec);
  const bool only_reservations = text_at(arguments, preference) == kOnlyReservations;
  recipe.instance_type = text_at(arguments, "/InstanceType");
  recipe.placement_group = text_at(arguments, "/Placement/GroupName");
  if (recipe.placement_group.empty()) {
    recipe.placement_group = text_at(arguments, "/Placement/GroupId");
  }
  recipe.reservation = text_at(arguments, target + "CapacityReservationId");
  recipe.resource_group = text_at(arguments, target + "CapacityReservationResourceGroupArn");
  const auto market = text_at(arguments, "/InstanceMarketOptions/MarketType");
  recipe.block = source.kind == "capacity-block" || market == "capacity-block";
  recipe.interruptible = market == kInterruptibleMarket;
  const bool exact = only_reservations || recipe.block || !recipe.reservation.empty() ||
                     source.kind == "job-reservation";
  recipe.reserved = exact || source.kind == "reservation" || !recipe.resource_group.empty();
  recipe.spills = recipe.reserved && !exact;
  return recipe;
}

Result<LaunchCall> launch_call(const Source& source, const Recipe& recipe, const Launch& launch) {
  auto arguments = recipe.arguments;
  const auto pinned = text_at(arguments, "/Placement/AvailabilityZone");
  if (!pinned.empty() && pinned != launch.zone) {
    return fail("the override's Placement names the zone {}, not {}; remove one of them", pinned,
                launch.zone);
  }
  arguments["Placement"]["AvailabilityZone"] = launch.zone;
  const auto& choices = launch.choices;
  if (!choices.interfaces.empty()) arguments.emplace("NetworkInterfaces", choices.interfaces);
  if (!choices.market.empty()) {
    arguments.emplace("InstanceMarketOptions", Json{{"MarketType", choices.market}});
  }
  add_network(arguments, source, launch.zone);
  if (!launch.reservation.empty()) {
    arguments[kReservationSpec] = into_reservation(launch.reservation);
  }
  arguments["MinCount"] = launch.least;
  arguments["MaxCount"] = launch.most;
  if (!launch.token.empty()) arguments["ClientToken"] = launch.token;
  // The node's power-off timer is what ends a lease if the broker is gone.
  arguments["InstanceInitiatedShutdownBehavior"] = "terminate";
  arguments["DisableApiTermination"] = false;

  auto shown = arguments;
  shown.erase("UserData");
  if (launch.choices.tags_volumes) add_marks(arguments, "volume", launch.marks);
  add_marks(arguments, "instance", launch.marks);
  return run_instances_parameters(arguments).map([&](FormFields parameters) {
    return LaunchCall{std::move(parameters), dump_json(shown)};
  });
}

}  // namespace capacity::ec2
