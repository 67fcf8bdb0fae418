#pragma once

#include <string>

#include "providers/ec2/survey.h"

namespace capacity::ec2 {

struct Room {
  std::string block;  // to launch into
  int machines = 0;   // the most that one launch should ask for
};

// Refuses only what EC2 would not: a launch that would spill out of its reservations, and one that
// a Capacity Block cannot hold to its end.
CloudResult<Room> find_room(const OrderSpec& order, const Recipe& recipe,
                            const std::vector<Reservation>& usable);

}  // namespace capacity::ec2
