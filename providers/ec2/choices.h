#pragma once

#include <vector>

#include "providers/ec2/channel.h"

// The parts of a launch that depend on what EC2 says of its type, template and reservation.
namespace capacity::ec2 {

// `reservations` holds the one that the recipe names, if EC2 lists it.
CloudResult<Choices> choose(const Channel& channel, const Recipe& recipe,
                            const std::vector<Reservation>& reservations);
// What a launch had if the notes that announced it hold no choices. A repeat must have the same.
Choices unrecorded_choices(const Source& source);

}  // namespace capacity::ec2
