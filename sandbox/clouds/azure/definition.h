#pragma once

#include <string>

#include "sandbox/clouds/azure/subscription.h"

namespace capacity::standins::azure {

// Throws what Azure answers if it will not make a VM of this model at this id.
void vet_definition(Subscription& subscription, const std::string& id, const Json& model);
// Whether a disk or an interface of the VM outlives it.
bool leaves_parts(const Json& model);

}  // namespace capacity::standins::azure
