#include "providers/ec2/inventory.h"

#include <algorithm>

#include "capacity/text.h"

namespace capacity::ec2 {
namespace {

constexpr std::size_t kMostFilterValues = 200;

Tags read_tags(pugi::xml_node item) {
  Tags tags;
  for (const auto tag : item.child("tagSet").children("item")) {
    tags[tag.child_value("key")] = tag.child_value("value");
  }
  return tags;
}

// A machine with several interfaces may call the broker from any of their addresses.
std::vector<std::string> read_addresses(pugi::xml_node item) {
  std::vector<std::string> addresses;
  const auto add = [&](pugi::xml_node holder) {
    const std::string address = holder.child_value("privateIpAddress");
    if (!address.empty() && !contains(addresses, address)) addresses.push_back(address);
  };
  add(item);
  // Until the primary is known, another would be taken for it.
  if (addresses.empty()) return addresses;
  for (const auto interface : item.child("networkInterfaceSet").children("item")) {
    add(interface);
    for (const auto more : interface.child("privateIpAddressesSet").children("item")) add(more);
  }
  // EC2's order varies, which must not read as a change.
  std::sort(addresses.begin() + 1, addresses.end());
  return addresses;
}

Instance read_instance(pugi::xml_node item) {
  return {.id = item.child_value("instanceId"),
          .state = item.child("instanceState").child_value("name"),
          .reason_code = item.child("stateReason").child_value("code"),
          .reason = item.child("stateReason").child_value("message"),
          .zone = item.child("placement").child_value("availabilityZone"),
          .addresses = read_addresses(item),
          .reservation = item.child_value("capacityReservationId"),
          .launched = time_in(item, "launchTime"),
          .order = order_of(read_tags(item), item.child("amiLaunchIndex").text().as_uint())};
}

CloudResult<> describe_instances(Api& api, FormFields fields, std::vector<Instance>& instances) {
  fields.emplace_back("MaxResults", "1000");
  return api.list("DescribeInstances", fields, [&](pugi::xml_node page) {
    for (const auto launch : page.child("reservationSet").children("item")) {
      for (const auto item : launch.child("instancesSet").children("item")) {
        instances.push_back(read_instance(item));
      }
    }
  });
}

CloudResult<std::vector<Reservation>> describe_reservations(Api& api, const FormFields& fields) {
  std::vector<Reservation> reservations;
  const auto read = [&](pugi::xml_node page) {
    for (const auto item : page.child("capacityReservationSet").children("item")) {
      reservations.push_back(read_reservation(item));
    }
  };
  return api.list("DescribeCapacityReservations", fields, read).map([&] {
    return std::move(reservations);
  });
}

}  // namespace

bool Instance::never_ran() const {
  return terminating() &&
         (reason_code == "Server.InsufficientInstanceCapacity" ||
          reason_code.ends_with(".InternalError") || reason_code.ends_with("LimitExceeded") ||
          reason_code.starts_with("Client.Invalid"));
}

bool Reservation::has_tags(const Tags& wanted) const { return std::ranges::includes(tags, wanted); }

std::optional<Time> Reservation::usable_until() const {
  if (!block || !end) return std::nullopt;
  return *end - early_termination(instance_type);
}

Seconds early_termination(std::string_view instance_type) {
  const bool ultra_server =
      instance_type.starts_with("p6e-gb") || instance_type.starts_with("trn2u");
  return ultra_server ? 60min : 30min;
}

std::optional<Time> time_in(pugi::xml_node item, const char* name) {
  const auto time = parse_time(item.child_value(name));
  return time ? std::optional(*time) : std::nullopt;
}

Reservation read_reservation(pugi::xml_node item) {
  const auto text = [&](const char* name) { return std::string(item.child_value(name)); };
  const auto group = text("placementGroupArn");
  const auto assigned = text("unusedReservationBillingOwnerId");
  return {.id = text("capacityReservationId"),
          .state = text("state"),
          .instance_type = text("instanceType"),
          .zone = text("availabilityZone"),
          .placement_group = group.substr(group.find('/') + 1),
          .total = item.child("totalInstanceCount").text().as_int(),
          .available = item.child("availableInstanceCount").text().as_int(),
          .open = text("instanceMatchCriteria") == "open",
          .block = text("reservationType") == "capacity-block",
          .start = time_in(item, "startDate"),
          .end = time_in(item, "endDate"),
          .tags = read_tags(item),
          .platform = text("instancePlatform"),
          .interruptible = text("interruptible") == "true",
          .payer = assigned.empty() ? text("ownerId") : assigned};
}

void add_reservation_tags(FormFields& fields, const std::string& prefix, const Tags& tags) {
  fields.emplace_back(prefix + ".ResourceType", "capacity-reservation");
  int number = 0;
  for (const auto& [key, value] : tags) {
    fields.emplace_back(fmt::format("{}.Tag.{}.Key", prefix, ++number), key);
    fields.emplace_back(fmt::format("{}.Tag.{}.Value", prefix, number), value);
  }
}

CloudResult<std::vector<Instance>> instances_tagged(Api& api, const Tags& tags) {
  FormFields fields;
  for (const auto& [key, value] : tags) add_filter(fields, "tag:" + key, {value});
  std::vector<Instance> instances;
  return describe_instances(api, fields, instances).map([&] { return std::move(instances); });
}

CloudResult<std::vector<Instance>> instances_named(Api& api, const std::vector<std::string>& ids) {
  std::vector<Instance> instances;
  for (auto from = ids.begin(); from != ids.end();) {
    const auto to = from + std::min<std::ptrdiff_t>(kMostFilterValues, ids.end() - from);
    // Unlike InstanceId.N, a filter does not fail the whole call for one unknown id.
    FormFields fields;
    add_filter(fields, "instance-id", std::vector(from, to));
    if (const auto listed = describe_instances(api, fields, instances); !listed) {
      return tl::unexpected(listed.error());
    }
    from = to;
  }
  return instances;
}

CloudResult<std::vector<Reservation>> current_reservations(Api& api) {
  FormFields fields = {{"MaxResults", "1000"}};
  add_filter(fields, "state",
             {"active", "pending", "failed", "scheduled", "payment-pending", "payment-failed"});
  return describe_reservations(api, fields);
}

CloudResult<Reservation> reservation_named(Api& api, const std::string& id) {
  const auto found = describe_reservations(api, {{"CapacityReservationId.1", id}});
  if (!found) return tl::unexpected(found.error());
  if (found->empty()) return cloud_error(CloudError::Kind::kPermanent, "EC2 does not list " + id);
  return found->front();
}

CloudResult<bool> is_in_group(Api& api, const std::string& reservation, const std::string& group) {
  bool found = false;
  const auto read = [&](pugi::xml_node page) {
    for (const auto item : page.child("capacityReservationGroupSet").children("item")) {
      found = found || item.child_value("groupArn") == group;
    }
  };
  return api.list("GetGroupsForCapacityReservation", {{"CapacityReservationId", reservation}}, read)
      .map([&] { return found; });
}

}  // namespace capacity::ec2
