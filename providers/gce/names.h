#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "capacity/config.h"

namespace capacity::gce {

// How one source names and marks what it makes. A resource is ours only if both match. An order's
// template, group and resize request share its name, and its machines add a suffix.
class Names {
 public:
  Names(std::string install_id, std::string source);

  std::string of(const OrderKey& order) const { return prefix_ + order.value; }
  std::optional<OrderKey> order_of(const std::string& name) const;
  // Nothing has this name, for it is too long for an order's.
  std::string unused() const { return prefix_ + "thisnameisnevercreated"; }
  std::string filter() const { return "name eq " + prefix_ + ".*"; }

  // Machines carry labels; all else can carry only a description.
  Json labels(const OrderKey& order) const;
  std::string description() const;
  bool marks(const Json& resource) const;

  // The same UUID whenever the same call is repeated.
  std::string request_id(const OrderKey& order, const std::string& call, int attempt = 0) const;

 private:
  std::string install_id_;
  std::string source_;
  std::string prefix_;
};

std::string site_template_path(const Source& source);
std::string template_path(const std::string& name);
std::string zone_path(const std::string& zone, const std::string& rest);
std::string group_path(const std::string& zone, const std::string& name);
std::string request_path(const std::string& zone, const std::string& name);
std::string region_of(const std::string& zone);
std::string policy_path(const std::string& zone, const std::string& name);
// Whether a link or path names a project, and not this one.
bool lies_outside(const std::string& project, const std::string& link);

// `reservation` is a name or projects/OWNER/reservations/NAME, and may end in a block.
std::string reservation_path(const std::string& zone, const std::string& reservation);
// "/reservationBlocks/BLOCK", or nothing.
std::string block_part(const std::string& reservation);

}  // namespace capacity::gce
