#include "providers/gce/reservations.h"

#include <algorithm>
#include <array>

namespace capacity::gce {
namespace {

// Adds nothing if it does not exist.
CloudResult<> add_reservation(const Context& context, Reservation reservation,
                              std::vector<Reservation>& to) {
  const auto found = context.api.find(reservation_path(reservation.zone, reservation.name));
  if (!found && found.error().kind != CloudError::Kind::kPermanent) {
    return tl::unexpected(found.error());
  }
  if (!found) {
    reservation.unreadable = found.error();
  } else if (const auto& json = *found) {
    const auto& slots = json_at(*json, "specificReservation");
    reservation.machine_type = text_at(slots, "instanceProperties", "machineType");
    reservation.specific = json_at(*json, "specificReservationRequired") == true;
    reservation.machines = static_cast<int>(count_at(slots, "count").value_or(0));
    const auto used = static_cast<int>(count_at(slots, "inUseCount").value_or(0));
    reservation.free = std::max(0, reservation.machines - used);
    if (!reservation.ends) reservation.ends = time_at(*json, "deleteAtTime");
  } else {
    return {};
  }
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
  if (reservation.free >= order.count) return std::nullopt;
  return fmt::format("has {} of {} free, and the order is for {}", reservation.free,
                     counted(reservation.machines, "machine"), order.count);
}

}  // namespace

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
