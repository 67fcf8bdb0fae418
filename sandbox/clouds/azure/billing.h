#pragma once

#include <memory>

#include "sandbox/clouds/azure/subscription.h"

namespace capacity::standins::azure {

// A daily export like that of Cost Management.
std::unique_ptr<Billing> make_billing(const Subscription& subscription);

}  // namespace capacity::standins::azure
