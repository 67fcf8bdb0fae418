#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capacity/time.h"

namespace capacity::gce {

// The last thing that was done for an order.
enum class Stage {
  kNew,
  kAnnounced,  // its first call may be sent from now on
  kTemplate,   // these three are the calls of a DWS order
  kGroup,
  kRequest,
  kLaunch,  // this is the one call of any other
  kGranted,
  kRefused,
  kCancel,
  kDelete,
};

// OrderSpec::progress, as it is stored in the ledger.
struct Progress {
  int version = 1;
  Stage stage = Stage::kNew;
  std::string operation;  // the last call's, until it is seen to have ended
  int attempt = 0;        // of the next call; a failed operation uses up its request id
  std::string reservation;
  std::optional<Time> reservation_ends;
  // As in Reservation.
  std::optional<bool> dense;
  std::optional<std::vector<std::string>> placement;
  std::optional<Time> waiting_since;  // for machines that may exist and are not listed yet

  bool operator==(const Progress&) const = default;
};

Progress parse_progress(const std::string& text);
std::string format_progress(const Progress& progress);

}  // namespace capacity::gce
