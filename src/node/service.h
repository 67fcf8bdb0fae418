#pragma once

#include <string>

#include "capacity/config.h"

namespace capacity::node {

struct ServiceOptions {
  std::string address;    // to reach the broker from; empty for any
  std::string site_node;  // the Slurm name of one of the site's own nodes; empty on a cloud machine
};

// Returns only if it cannot start. SIGTERM ends the process, and leaves slurmd running.
Result<> run_service(const Config& own, const ServiceOptions& options);

}  // namespace capacity::node
