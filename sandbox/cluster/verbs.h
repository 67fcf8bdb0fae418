#pragma once

#include <map>
#include <string>

#include "sandbox/cluster/cluster.h"
#include "sandbox/cluster/machines.h"
#include "sandbox/cluster/rehearsal.h"
#include "sandbox/cluster/request.h"

namespace capacity::sandbox {

struct Parts {
  const Setup& setup;
  Machines& machines;
  StandIns& clouds;
  Cluster& cluster;
};

// Carries out any verb but up and down. Returns the text to print, or throws.
std::string perform_verb(const Parts& parts, const Request& request);

}  // namespace capacity::sandbox
