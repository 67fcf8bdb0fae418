#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "capacity/config.h"
#include "sandbox/cluster/home.h"
#include "sandbox/cluster/network.h"

namespace capacity::sandbox {

struct UpOptions {
  fs::path dir;
  fs::path config;       // empty for the default
  fs::path slurm_lines;  // appended to slurm.conf
  fs::path clouds_of;    // the sandbox whose clouds this one shares; empty for its own
  double boot_seconds = 1;
  bool no_broker = false;
  bool twin = false;
  int owner = 0;  // a process whose exit takes the sandbox down
};

// What is settled before anything starts. It does not change afterwards.
struct Setup {
  Home home;
  std::optional<Home> host;  // of the sandbox whose clouds this one shares
  Network network;
  std::string own_user;
  std::string slurm_user;  // these two differ from our own only under root
  std::string broker_user;
  std::string config_text;  // with the sandbox's endpoints, credentials and paths
  Config config;
  bool twin = false;  // its pools are static nodes, and nothing of the product runs
};

// The pools that a sandbox has unless it is given a config.
std::string default_config();

}  // namespace capacity::sandbox
