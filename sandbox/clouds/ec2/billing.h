#pragma once

#include <memory>

#include "sandbox/clouds/ec2/account.h"

namespace capacity::standins::ec2 {

// An hourly export like that of AWS Data Exports, with our tags activated.
std::unique_ptr<Billing> make_billing(const Account& account);

}  // namespace capacity::standins::ec2
