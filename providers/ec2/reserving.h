#pragma once

#include <string>

#include "providers/ec2/channel.h"

// The call that makes a job's own reservation.
namespace capacity::ec2 {

struct ReservationRequest {
  std::string zone;
  int count = 1;
  Time until;
  std::string platform;
  std::string token;
  Tags marks;
};

CloudResult<FormFields> reservation_parameters(Api& api, const Recipe& recipe,
                                               const ReservationRequest& request);

}  // namespace capacity::ec2
