#pragma once

#include <optional>
#include <string>
#include <vector>

#include "providers/ec2/api.h"
#include "providers/ec2/marks.h"

// EC2's instances and reservations, as its Describe calls list them.
namespace capacity::ec2 {

struct Instance {
  std::string id;
  std::string state;
  std::string reason_code;
  std::string reason;
  std::string zone;
  std::vector<std::string> addresses;  // the primary first
  std::string reservation;
  std::optional<Time> launched;
  std::optional<OrderKey> order;

  bool up() const { return state == "pending" || state == "running"; }
  bool terminating() const { return state == "shutting-down" || state == "terminated"; }
  bool preempted() const {
    return terminating() && reason_code == "Server.SpotInstanceTermination";
  }
  // EC2 accepted its launch, and ended it before it ran.
  bool never_ran() const;
  bool gone() const { return state == "terminated" || preempted(); }
};

struct Reservation {
  std::string id;
  std::string state;
  std::string instance_type;
  std::string zone;
  std::string placement_group;  // its name
  int total = 0;
  int available = 0;
  bool open = false;
  bool block = false;
  std::optional<Time> start;
  std::optional<Time> end;
  Tags tags;
  std::string platform;
  bool interruptible = false;  // its owner can take it back
  std::string payer;           // the account that is billed for its empty slots
  bool paid_by_us = true;      // until a survey learns otherwise

  bool active() const { return state == "active"; }
  bool failed() const { return state.ends_with("failed"); }
  bool has_tags(const Tags& wanted) const;
  // When EC2 begins to terminate the instances in it, as it does only in a Capacity Block.
  std::optional<Time> usable_until() const;
};

// How long before a Capacity Block's end EC2 begins to terminate its instances.
Seconds early_termination(std::string_view instance_type);
std::optional<Time> time_in(pugi::xml_node item, const char* name);
Reservation read_reservation(pugi::xml_node item);
// Appends tags for the resource that a call makes, under `prefix`: "TagSpecification.1".
void add_reservation_tags(FormFields& fields, const std::string& prefix, const Tags& tags);

CloudResult<std::vector<Instance>> instances_tagged(Api& api, const Tags& tags);
// An id that EC2 does not know is left out.
CloudResult<std::vector<Instance>> instances_named(Api& api, const std::vector<std::string>& ids);
// All that are not cancelled or expired.
CloudResult<std::vector<Reservation>> current_reservations(Api& api);
CloudResult<Reservation> reservation_named(Api& api, const std::string& id);
CloudResult<bool> is_in_group(Api& api, const std::string& reservation, const std::string& group);

}  // namespace capacity::ec2
