#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capacity/order.h"
#include "providers/ec2/inventory.h"
#include "providers/ec2/recipe.h"

// Where one order stands: our notes on it, and what EC2 lists for it.
namespace capacity::ec2 {

// The longest that EC2's lists are taken to leave out something that exists.
constexpr Seconds kLongestLag = 5min;
// How long we watch for the result of a call that may never have arrived. Anything later is a
// stray.
constexpr Seconds kWatchTime = 2min;

// An order's `progress`.
struct Notes {
  enum class Stage {
    kNew,
    kReserving,  // CreateCapacityReservation may have been sent
    kReserved,
    kAnnounced,  // RunInstances may have been sent
    kLaunched,
    kGranted,
  };
  int version = 1;
  Stage stage = Stage::kNew;
  int attempts = 0;   // each has its own token
  std::string token;  // of the call that is announced
  std::vector<OrderKey> batch;
  bool alone = false;           // a batch with it was refused
  bool reserved = false;        // its machines must land in a reservation
  std::string block;            // the Capacity Block chosen for it
  std::string own_reservation;  // until it is cancelled
  std::optional<Time> reserve_until;
  std::optional<Time> watch_until;  // what the last call made may yet appear in a list
  std::string doubt;                // why that call's outcome could not be learnt
  std::optional<Choices> choices;   // of the launch that is announced
  std::string platform;             // of the reservation that is announced
};

Notes read_notes(const std::string& progress);

struct Standing {
  OrderSpec order;
  Notes notes;
  std::vector<Instance> instances;
  std::vector<std::string> vanished;      // known machines that EC2 has long stopped listing
  std::vector<Reservation> reservations;  // made for it

  bool wanted() const { return order.goal == OrderSpec::Goal::kUp; }
  // Its known machines that EC2 does not list.
  std::vector<std::string> unlisted() const;
  // Why it will never deliver.
  std::optional<CloudError> failure(Time now) const;
  bool all_running() const;
  bool absent(Time now) const;
  // `usable` is the part of `all` that the source launches into.
  OrderView view(const std::vector<Reservation>& all, const std::vector<Reservation>& usable,
                 Time now) const;
  // Commits the notes as they are now.
  Step step(std::string change = {}, std::optional<CloudError> error = {}) const;
};

// Whether the round should make no more calls.
bool backs_off(const std::vector<Step>& steps);

}  // namespace capacity::ec2
