#pragma once

#include <memory>

#include "sandbox/clouds/gce/project.h"

namespace capacity::standins::gce {

// An hourly export like Google's FOCUS table in BigQuery, with its lists as JSON.
std::unique_ptr<Billing> make_billing(const Project& project);

}  // namespace capacity::standins::gce
