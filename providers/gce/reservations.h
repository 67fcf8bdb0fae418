#pragma once

#include <optional>
#include <string>
#include <vector>

#include "providers/gce/context.h"

namespace capacity::gce {

struct Reservation {
  std::string name;  // as a machine's affinity names it
  std::string zone;
  std::optional<CloudError> unreadable;  // a shared one can be usable and yet not readable
  std::string machine_type;
  bool specific = true;
  std::optional<Time> starts;  // of a booking that has not begun
  std::optional<Time> ends;
  std::string status = "READY";
  bool foreign = false;       // another project owns it, and pays for what is not used
  std::optional<bool> dense;  // it takes only machines that are bound to it; none if not known
  // The only policies that its machines may have. None if they may have the template's.
  std::optional<std::vector<std::string>> placement;
  int machines = 0;
  int unused = 0;
  int free = 0;  // those of the unused that can be had now
  int unassured = 0;
};

// The source's reservations in one zone: the one that its config names, and its bookings.
CloudResult<std::vector<Reservation>> read_reservations(const Context& context,
                                                        const std::string& zone);
// "1 of 3 machines free"
std::string room_in(const Reservation& reservation);
// Picks one that can hold the order, and counts its machines as taken.
CloudResult<Reservation> take_reservation(std::vector<Reservation>& reservations,
                                          const OrderSpec& order, Time now);

}  // namespace capacity::gce
