#pragma once

#include <vector>

#include "sandbox/clouds/ec2/account.h"

namespace capacity::standins::ec2 {

// Makes a reservation that the site holds for this source's shape, in its first zone.
Reservation& add_site_reservation(Account& account, const Setup& setup, const std::string& id,
                                  int machines);
// What can happen in the account other than through the broker.
std::vector<Control> account_controls(Account& account);

}  // namespace capacity::standins::ec2
