// Capacity reservations and Capacity Blocks.
#include "capacity/text.h"
#include "sandbox/clouds/ec2/account.h"

namespace capacity::standins::ec2 {
namespace {

std::string reservation_xml(const Account& account, const Reservation& held) {
  const auto& group = held.placement_group;
  return leaf("capacityReservationId", held.id) + leaf("instanceType", held.type) +
         leaf("availabilityZone", held.zone) + leaf("totalInstanceCount", held.total) +
         leaf("availableInstanceCount", account.free_in(held)) + leaf("state", held.state) +
         leaf("startDate", held.start) + (held.end ? leaf("endDate", *held.end) : "") +
         leaf("endDateType", held.end ? "limited" : "unlimited") +
         leaf("instanceMatchCriteria", held.open ? "open" : "targeted") +
         leaf("reservationType", held.block ? "capacity-block" : "default") +
         leaf("placementGroupArn", group.empty() ? "" : account.arn("placement-group/" + group)) +
         leaf("instancePlatform", held.platform) + leaf("ownerId", held.owner) +
         leaf("unusedReservationBillingOwnerId", held.unused_payer) +
         leaf("interruptible", held.interruptible ? "true" : "") + tag_set(held.tags);
}

std::string keep(Account& account, Reservation made) {
  made.id = account.new_id("cr");
  made.ours = true;
  made.created = account.world.now();
  account.reservations[made.id] = made;
  return made.id;
}

Setup& setup_for_type(Account& account, const Query& query, const Fields& tags = {}) {
  auto* setup = account.find_setup(tags, "instance_type", query.required("InstanceType"));
  if (setup == nullptr) throw Refusal{"InvalidParameterValue", "Invalid value for InstanceType"};
  return *setup;
}

Reservation& changeable(Account& account, const Query& query) {
  auto& held = account.reservation(query.required("CapacityReservationId"));
  account.authorize_change(query.text("Action"), "capacity-reservation/" + held.id, held.tags);
  stop_if_dry_run(query);
  if (held.block) throw Refusal{"InvalidParameterValue", "A Capacity Block cannot be changed"};
  if (held.state != "active") {
    throw Refusal{"IncorrectCapacityReservationState", "The reservation is " + held.state};
  }
  return held;
}

std::string offering_xml(const Setup& setup, const std::string& id, const Offering& offering) {
  const auto fee = cost_of(setup.source.price, offering.count, offering.end - offering.start);
  return leaf("capacityBlockOfferingId", id) + leaf("availabilityZone", offering.zone) +
         leaf("instanceCount", offering.count) + leaf("startDate", offering.start) +
         leaf("endDate", offering.end) + leaf("upfrontFee", format_cents(fee) + "00") +
         leaf("currencyCode", "USD");
}

}  // namespace

std::string create_reservation(Account& account, const Query& query) {
  const auto tags = query.tags("TagSpecifications", "capacity-reservation");
  account.authorize_creation("CreateCapacityReservation", "capacity-reservation/*", tags);
  auto& setup = setup_for_type(account, query, tags);
  const auto group = query.text("PlacementGroupArn");
  Reservation made{.source = setup.source.name,
                   .type = query.text("InstanceType"),
                   .zone = query.required("AvailabilityZone"),
                   .placement_group = group.substr(group.find('/') + 1),
                   .total = query.number("InstanceCount"),
                   .open = query.text("InstanceMatchCriteria") != "targeted",
                   .state = "pending",
                   .start = account.world.now(),
                   .tags = tags,
                   .platform = query.required("InstancePlatform")};
  if (made.total > 1000) throw Refusal{"InvalidParameterValue", "InstanceCount is at most 1000"};
  if (query.text("EndDateType") == "limited") made.end = query.time("EndDate");
  if (!group.empty()) {
    require_placement_group(account, made.placement_group);
    account.iam.authorize("ec2:CreateCapacityReservation", group);
  }
  stop_if_dry_run(query);
  const auto token = "reserve " + query.text("ClientToken");
  auto* answered = account.recall(token, query);
  if (answered == nullptr) {
    if (made.end && *made.end <= made.start) {
      throw Refusal{"InvalidParameterValue", "EndDate must be in the future"};
    }
    require_capacity(account, setup, made.zone, made.total);
    made.doomed = std::exchange(setup.dooms, false);
    answered = &(account.tokens[token] = {query.fields, {keep(account, made)}});
  }
  return branch("capacityReservation",
                reservation_xml(account, account.reservations.at(answered->made.front())));
}

std::string describe_reservations(Account& account, const Query& query) {
  const auto ids = query.list("CapacityReservationId");
  for (const auto& id : ids) account.reservation(id);
  std::vector<Listed> items;
  for (auto& [id, held] : account.reservations) {
    const bool is_new = held.ours && account.world.now() < held.created + account.world.lag;
    if (is_new || (!ids.empty() && !contains(ids, id)) ||
        !query.passes_filters({{"state", held.state},
                               {"instance-type", held.type},
                               {"availability-zone", held.zone}})) {
      continue;
    }
    held.listed = true;
    items.push_back({id, reservation_xml(account, held)});
  }
  return page(query, "capacityReservationSet", items, account.world.page_size);
}

std::string modify_reservation(Account& account, const Query& query) {
  auto& held = changeable(account, query);
  const int total = query.number("InstanceCount");
  if (total < held.total - account.free_in(held)) {
    throw Refusal{"InvalidParameterValue", "InstanceCount is below the number of instances in use"};
  }
  require_capacity(account, account.setups.at(held.source), held.zone, total - held.total);
  held.total = total;
  return leaf("return", "true");
}

std::string cancel_reservation(Account& account, const Query& query) {
  changeable(account, query).state = "cancelled";
  return leaf("return", "true");
}

std::string groups_for_reservation(Account& account, const Query& query) {
  const auto& held = account.reservation(query.required("CapacityReservationId"));
  account.iam.authorize("ec2:GetGroupsForCapacityReservation",
                        account.arn("capacity-reservation/" + held.id));
  stop_if_dry_run(query);
  std::vector<Listed> items;
  for (const auto& group : held.groups) items.push_back({group, leaf("groupArn", group)});
  return page(query, "capacityReservationGroupSet", items, account.world.page_size);
}

std::string describe_offerings(Account& account, const Query& query) {
  const auto type = query.required("InstanceType");
  const int count = query.number("InstanceCount");
  const int hours = query.number("CapacityDurationHours");
  if (!type.starts_with("p") && !type.starts_with("trn")) {
    throw Refusal{"InvalidParameterValue", type + " is not supported for Capacity Blocks"};
  }
  if (count > 64 || hours % (hours > 14 * 24 ? 7 * 24 : 24) != 0 || hours > 182 * 24) {
    throw Refusal{"InvalidParameterValue", "Invalid InstanceCount or CapacityDurationHours"};
  }
  const auto soonest = account.world.now() + 30min;
  const auto start =
      query.has("StartDateRange") ? std::max(query.time("StartDateRange"), soonest) : soonest;
  // One that starts off the hour of changeover is short by as much.
  const auto end = next_changeover(start + 1s) - kDay + std::chrono::hours(hours);
  std::string items;
  for (const auto& [name, setup] : account.setups) {
    if (setup.source.kind != "capacity-block" || account.world.stock(name) < count ||
        setup.source.settings.get("instance_type") != type) {
      continue;
    }
    const auto id = account.new_id("cb");
    account.offerings[id] = {name, setup.source.zones.front(), count, start, end};
    items += branch("item", offering_xml(setup, id, account.offerings[id]));
  }
  return branch("capacityBlockOfferingSet", items);
}

std::string purchase_block(Account& account, const Query& query) {
  const auto tags = query.tags("TagSpecification", "capacity-reservation");
  account.authorize_creation("PurchaseCapacityBlock", "capacity-reservation/*", tags);
  const auto platform = query.required("InstancePlatform");
  stop_if_dry_run(query);
  const auto found = account.offerings.find(query.required("CapacityBlockOfferingId"));
  if (found == account.offerings.end()) {
    throw Refusal{"InvalidCapacityBlockOfferingId.NotFound", "The offering does not exist"};
  }
  const auto& offering = found->second;
  const auto id = keep(
      account, {.source = offering.source,
                .type = account.setups.at(offering.source).source.settings.get("instance_type"),
                .zone = offering.zone,
                .total = offering.count,
                .block = true,
                .state = "payment-pending",
                .start = offering.start,
                .end = offering.end,
                .tags = tags,
                .platform = platform});
  return branch("capacityReservation", reservation_xml(account, account.reservations.at(id)));
}

}  // namespace capacity::standins::ec2
