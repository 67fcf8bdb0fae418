#pragma once

#include "tests/providers/rig.h"

namespace capacity::test {

inline Row gce_row(const std::string& name, const std::string& kind, const std::string& more = {}) {
  return {name, "kind = \"gce\"\nproject = \"research\"\ncredentials = \"/replaced.json\"",
          fmt::format("kind = \"{}\"\nzones = [\"us-central1-a\", \"us-central1-b\"]\n{}{}", kind,
                      more.starts_with("template") ? "" : "template = \"slurm-gpu\"\n", more)};
}

inline Row gce_dws() { return gce_row("Dws", "dws"); }
inline Row gce_on_demand() {
  return gce_row("OnDemand", "on-demand",
                 R"(template = "regions/us-central1/instanceTemplates/gpu")");
}
inline Row gce_spot() { return gce_row("Spot", "spot"); }
inline Row gce_reservation() {
  return gce_row("Reservation", "reservation", R"(reservation = "team")");
}
inline Row gce_shared() {
  return gce_row("SharedReservation", "reservation",
                 R"(reservation = "projects/owner/reservations/team")");
}
inline Row gce_block() {
  return gce_row("ReservationBlock", "reservation",
                 R"(reservation = "team/reservationBlocks/team-block-1")");
}
inline Row gce_compact() { return gce_row("CompactDws", "dws", R"(workload_policy = "close")"); }
inline Row gce_bound() { return gce_row("Calendar", "calendar", R"(reservation = "booked")"); }
inline Row gce_calendar() { return gce_row("Bookings", "calendar"); }

}  // namespace capacity::test
