// RunInstances.
#include <algorithm>

#include "capacity/text.h"
#include "sandbox/clouds/ec2/account.h"
#include "sandbox/clouds/ec2/network.h"
#include "sandbox/clouds/shared/keys.h"

namespace capacity::standins::ec2 {
namespace {

constexpr const char* kTargetId =
    "CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId";
constexpr const char* kTargetGroup =
    "CapacityReservationSpecification.CapacityReservationTarget."
    "CapacityReservationResourceGroupArn";
constexpr const char* kPreference =
    "CapacityReservationSpecification.CapacityReservationPreference";

struct Request {
  Setup& setup;
  Instance model;
  std::string placement_group;
  int least = 0;
  int most = 0;
};

std::string zone_of_subnet(const Account& account, const std::string& subnet) {
  for (const auto& [name, setup] : account.setups) {
    const auto subnets = setup.source.settings.get<std::vector<std::string>>("subnets");
    for (std::size_t i = 0; i < subnets.size(); ++i) {
      if (subnets[i] == subnet) return setup.source.zones.at(i);
    }
  }
  throw Refusal{"InvalidSubnetID.NotFound",
                fmt::format("The subnet ID '{}' does not exist", subnet)};
}

std::string launch_zone(const Account& account, const Query& query, const Setup& setup) {
  auto zone = query.text("Placement.AvailabilityZone");
  std::vector subnets = {query.text("SubnetId")};
  for (const auto& interface : query.members("NetworkInterface")) {
    subnets.push_back(query.text(interface + ".SubnetId"));
  }
  std::erase(subnets, "");
  for (const auto& subnet : subnets) {
    const auto home = zone_of_subnet(account, subnet);
    if (!zone.empty() && zone != home) {
      throw Refusal{"InvalidParameterValue",
                    fmt::format("Value ({}) for parameter availabilityZone is invalid. Subnet '{}' "
                                "is in the availability zone {}",
                                zone, subnet, home)};
    }
    zone = home;
  }
  return zone.empty() ? setup.source.zones.front() : zone;
}

Request read_request(Account& account, const Query& query) {
  const auto tags = query.tags("TagSpecification", "instance");
  auto& setup = template_named(account, query, "LaunchTemplate.", tags);
  Request request{
      .setup = setup,
      .model = {.source = setup.source.name,
                .type = query.has("InstanceType") ? query.text("InstanceType")
                                                  : setup.source.settings.get("instance_type"),
                .zone = launch_zone(account, query, setup),
                .market = query.text("InstanceMarketOptions.MarketType"),
                .tags = tags,
                .terminates_on_shutdown =
                    query.text("InstanceInitiatedShutdownBehavior") == "terminate",
                .protected_ = query.text("DisableApiTermination") == "true"},
      .placement_group = query.has("Placement.GroupName") ? query.text("Placement.GroupName")
                                                          : setup.template_group,
      .least = query.number("MinCount"),
      .most = query.number("MaxCount")};
  request.model.interfaces = interfaces_of(query, setup, request.model.type);
  request.model.volume_tags = query.tags("TagSpecification", "volume");
  request.model.keeps_volume = setup.keeps.contains("root") || setup.keeps.contains("data");
  if (request.least > request.most)
    throw Refusal{"InvalidParameterValue", "MinCount exceeds MaxCount"};
  if (query.has("Placement.GroupName")) require_placement_group(account, request.placement_group);
  const auto user_data = decode_base64(query.text("UserData"));
  if (!user_data || user_data->size() > 16384) {
    throw Refusal{"InvalidParameterValue", "User data must be base64, and at most 16384 bytes"};
  }
  return request;
}

void authorize_launch(Account& account, const Query& query, const Request& request) {
  account.authorize_creation("RunInstances", "instance/*", request.model.tags);
  for (const std::string type : {"volume", "network-interface"}) {
    account.authorize_creation("RunInstances", type + "/*", query.tags("TagSpecification", type));
  }
  std::vector used = {fmt::format("arn:aws:ec2:{}::image/ami-0", account.region),
                      account.arn("launch-template/lt-0"), account.arn("security-group/sg-0"),
                      account.arn("subnet/subnet-0")};
  if (query.has("KeyName")) used.push_back(account.arn("key-pair/" + query.text("KeyName")));
  if (!request.placement_group.empty()) {
    used.push_back(account.arn("placement-group/" + request.placement_group));
  }
  if (query.has(kTargetId))
    used.push_back(account.arn("capacity-reservation/" + query.text(kTargetId)));
  if (query.has(kTargetGroup)) used.push_back(query.text(kTargetGroup));
  for (const auto& resource : used) account.iam.authorize("ec2:RunInstances", resource);
  // The site's templates give machines this role.
  if (const auto role = account.world.options.cloud.settings.get("node_role"); !role.empty()) {
    account.iam.authorize("iam:PassRole", role, {{"iam:PassedToService", "ec2.amazonaws.com"}});
  }
}

// An account's first Spot launch makes this role, with the caller's own rights.
void require_spot_role(Account& account) {
  if (account.has_spot_role) return;
  try {
    account.iam.authorize(
        "iam:CreateServiceLinkedRole",
        fmt::format(
            "arn:aws:iam::{}:role/aws-service-role/spot.amazonaws.com/AWSServiceRoleForEC2Spot",
            kAccountId),
        {{"iam:AWSServiceName", "spot.amazonaws.com"}});
  } catch (const Refusal&) {
    throw Refusal{"AuthFailure.ServiceLinkedRoleCreationNotPermitted",
                  "The provided credentials do not have permission to create the service-linked "
                  "role for EC2 Spot Instances.",
                  403};
  }
  account.has_spot_role = true;
}

bool matches(const Reservation& reservation, const Request& request) {
  return reservation.type == request.model.type && reservation.zone == request.model.zone &&
         reservation.platform == request.setup.platform &&
         (reservation.placement_group.empty() ||
          reservation.placement_group == request.placement_group);
}

void require_targetable(const Reservation& reservation, const Request& request) {
  const auto refuse = [&](const std::string& why) {
    throw Refusal{"InvalidParameterValue", fmt::format("{}: {}", reservation.id, why)};
  };
  if (!matches(reservation, request)) refuse("its attributes do not match the instance's");
  const auto* market = reservation.block           ? "capacity-block"
                       : reservation.interruptible ? "interruptible-capacity-reservation"
                                                   : "";
  if (request.model.market != market) {
    refuse("the market type (purchasing) option is not valid");
  }
  if (reservation.block && !request.placement_group.empty()) {
    refuse("a Capacity Block cannot be used with a placement group");
  }
  if (reservation.state != "active") refuse("it is " + reservation.state);
}

// One entry for each machine that can be launched: the id of its reservation, or "".
std::vector<std::string> find_slots(Account& account, const Query& query, const Request& request) {
  std::vector<std::string> slots;
  const auto use = [&](const std::string& id, int count) {
    slots.insert(slots.end(), std::min(count, request.most - static_cast<int>(slots.size())), id);
  };
  const auto group = query.text(kTargetGroup);
  if (query.has(kTargetId)) {
    const auto& target = account.reservation(query.text(kTargetId));
    require_targetable(target, request);
    use(target.id, account.free_in(target));
  } else if (request.model.market == "capacity-block") {
    throw Refusal{"MissingParameter", "A capacity-block launch must target its reservation"};
  } else if (request.model.market.empty() && query.text(kPreference) != "none") {
    for (const auto& [id, held] : account.reservations) {
      const bool chosen = group.empty() ? held.open : held.groups.contains(group);
      if (chosen && !held.interruptible && held.state == "active" && matches(held, request))
        use(id, account.free_in(held));
    }
  }
  const int missing = request.least - static_cast<int>(slots.size());
  if (!query.has(kTargetId) && query.text(kPreference) != "capacity-reservations-only") {
    if (missing > 0 || !group.empty()) {
      use("", std::max(0, require_capacity(account, request.setup, request.model.zone, missing)));
    }
  } else if (missing > 0) {
    throw Refusal{"ReservationCapacityExceeded",
                  "The requested reservation does not have sufficient compatible and available "
                  "capacity for this request."};
  }
  return slots;
}

std::string launch_xml(const Account& account, const std::vector<std::string>& ids) {
  std::string items;
  for (const auto& id : ids) {
    const auto found = account.instances.find(id);
    if (found == account.instances.end() || found->second.state == "terminated") {
      throw Refusal{"IdempotentInstanceTerminated",
                    "The client token you have provided is associated with a terminated instance."};
    }
    items += branch("item", instance_xml(found->second, found->second.state));
  }
  return leaf("reservationId", account.instances.at(ids.front()).launch) +
         branch("instancesSet", items);
}

}  // namespace

std::string run_instances(Account& account, const Query& query) {
  auto request = read_request(account, query);
  authorize_launch(account, query, request);
  stop_if_dry_run(query);
  if (request.model.market == "spot") require_spot_role(account);
  // A token holds in one zone only.
  const auto token = join({"run", request.model.zone, query.text("ClientToken")}, " ");
  if (const auto* earlier = account.recall(token, query)) return launch_xml(account, earlier->made);
  auto& answered = account.tokens[token] = {query.fields};

  request.most =
      std::min(request.most, require_addresses(account, request.model.interfaces, request.least));
  const auto slots = find_slots(account, query, request);
  request.model.launch = account.new_id("r");
  request.model.doomed = std::exchange(request.setup.dooms, false);
  for (const auto& slot : slots) {
    request.model.reservation = slot;
    answered.made.push_back(account.start(request.model).id);
    ++request.model.launch_index;
  }
  return launch_xml(account, answered.made);
}

}  // namespace capacity::standins::ec2
