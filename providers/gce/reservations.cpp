#include "providers/gce/reservations.h"

#include <algorithm>
#include <array>

namespace capacity::gce {
namespace {

int number_at(const Json& json, const char* name, int fallback = 0) {
  return static_cast<int>(count_at(json, name).value_or(fallback));
}

void read_whole(const Json& json, Reservation& reservation) {
  const auto& slots = json_at(json, "specificReservation");
  reservation.machine_type = text_at(slots, "instanceProperties", "machineType");
  reservation.specific = json_at(json, "specificReservationRequired") == true;
  if (!reservation.ends) reservation.ends = time_at(json, "deleteAtTime");
  reservation.status = text_at(json, "status");

  const bool dense = text_at(json, "deploymentType") == "DENSE";
  reservation.dense = dense;
  std::vector<std::string> policies;
  for (const auto& policy : json_at(json, "resourcePolicies")) {
    policies.push_back(last_part(text_at(policy)));
  }
  if (!dense || !policies.empty()) reservation.placement = policies;

  const int used = number_at(slots, "inUseCount");
  reservation.machines = number_at(slots, "count");
  reservation.unassured =
      std::max(0, reservation.machines - number_at(slots, "assuredCount", reservation.machines));
  reservation.unused = std::max(0, reservation.machines - used);
  reservation.free = std::max(0, reservation.unused - reservation.unassured);
}

void narrow_to_block(const Json& block, Reservation& reservation) {
  if (const auto status = text_at(block, "status"); status != "READY") reservation.status = status;
  reservation.machines = number_at(block, "count");
  reservation.unused = std::max(0, reservation.machines - number_at(block, "inUseCount"));
  reservation.free = std::min(reservation.free, reservation.unused);
  reservation.unassured = reservation.unused - reservation.free;
}

// Adds nothing if it does not exist.
CloudResult<> add_reservation(const Context& context, Reservation reservation,
                              std::vector<Reservation>& to) {
  const auto path = reservation_path(reservation.zone, reservation.name);
  const auto project = context.api.project();
  reservation.foreign = lies_outside(project, path);
  auto found = context.api.find(path);
  if (found && *found) {
    read_whole(**found, reservation);
    // The config may give our own project by its number.
    const auto link = text_at(**found, "selfLink");
    if (!link.empty() && !lies_outside(project, link)) reservation.foreign = false;
    if (const auto block = block_part(reservation.name); !block.empty()) {
      found = context.api.find(path + block);
      if (found && *found) narrow_to_block(json_at(**found, "resource"), reservation);
    }
  }
  if (found && !*found) return {};
  if (!found && found.error().kind != CloudError::Kind::kPermanent) {
    return tl::unexpected(found.error());
  }
  if (!found) reservation.unreadable = found.error();
  to.push_back(std::move(reservation));
  return {};
}

CloudResult<> add_bookings(const Context& context, const std::string& zone,
                           std::vector<Reservation>& to) {
  constexpr std::array kVoid = {"CANCELLED", "DECLINED", "FAILED"};
  const auto bookings =
      context.api.list(zone_path(zone, "futureReservations"), {{"filter", context.names.filter()}});
  if (!bookings) return tl::unexpected(bookings.error());
  const auto now = context.api.now();
  for (const auto& booking : *bookings) {
    const auto starts = time_at(booking, "timeWindow", "startTime");
    const auto& sku = json_at(booking, "specificSkuProperties");
    Reservation reservation{.name = text_at(booking, "reservationName"),
                            .zone = zone,
                            .machine_type = text_at(sku, "instanceProperties", "machineType"),
                            .ends = time_at(booking, "timeWindow", "endTime"),
                            .machines = static_cast<int>(count_at(sku, "totalCount").value_or(0))};
    if (!context.names.marks(booking) || reservation.name.empty() || reservation.ends <= now ||
        contains(kVoid, text_at(booking, "status", "procurementStatus"))) {
      continue;
    }
    if (starts > now) {
      reservation.starts = starts;
      to.push_back(reservation);
    } else if (auto added = add_reservation(context, reservation, to); !added) {
      return added;
    }
  }
  return {};
}

std::optional<std::string> why_not(const Reservation& reservation, const OrderSpec& order,
                                   Time now) {
  if (reservation.unreadable) return std::nullopt;  // Google will say
  if (reservation.starts) return "starts at " + format_time(*reservation.starts);
  if (reservation.ends && *reservation.ends < now + order.needed) {
    return fmt::format("ends at {}, and the machines are needed for {}",
                       format_time(*reservation.ends), format_duration(order.needed));
  }
  constexpr std::array kUnusable = {"CREATING", "DELETING", "INVALID"};
  if (contains(kUnusable, reservation.status)) return "is " + reservation.status;
  if (reservation.free >= order.count) return std::nullopt;
  return fmt::format("has {}, and the order is for {}", room_in(reservation), order.count);
}

}  // namespace

std::string room_in(const Reservation& reservation) {
  const auto unassured = reservation.unassured;
  return fmt::format("{} of {} free{}", reservation.free, counted(reservation.machines, "machine"),
                     unassured == 0 ? "" : fmt::format(" ({} cannot be used now)", unassured));
}

CloudResult<std::vector<Reservation>> read_reservations(const Context& context,
                                                        const std::string& zone) {
  std::vector<Reservation> reservations;
  CloudResult<> done;
  if (const auto name = context.source.settings.get("reservation"); !name.empty()) {
    done = add_reservation(context, {.name = name, .zone = zone}, reservations);
  }
  if (done && context.books()) done = add_bookings(context, zone, reservations);
  return done.map([&] { return reservations; });
}

CloudResult<Reservation> take_reservation(std::vector<Reservation>& reservations,
                                          const OrderSpec& order, Time now) {
  std::vector<std::string> reasons;
  for (auto& reservation : reservations) {
    if (reservation.zone != order.zone) continue;
    if (const auto reason = why_not(reservation, order, now)) {
      reasons.push_back(fmt::format("reservation {} {}", reservation.name, *reason));
      continue;
    }
    reservation.free -= order.count;
    return reservation;
  }
  return cloud_error(CloudError::Kind::kNoCapacity,
                     reasons.empty() ? "the source has no reservation in " + order.zone
                                     : one_line(join(reasons, "; ")));
}

}  // namespace capacity::gce
