#pragma once

#include <string>

#include "api/messages.h"
#include "capacity/config.h"

// What a cloud machine does between its boot and asking to join.
namespace capacity::node {

// The broker and the cloud get this long to end a machine before it ends itself.
constexpr Seconds kPastLease = 1min;

struct BootSettings {
  Config config;
  Seconds boot_allowance{};

  // Long enough that a broker outage which Slurm would wait out costs no machine.
  Seconds time_to_join() const { return config.slurm.resume_timeout + boot_allowance; }
};

// An image that names a controller gets its settings from the broker, once in each boot. This waits
// for them, and powers the machine off if they never come. Any other image keeps its own.
BootSettings settle(const Config& own, const std::string& address);

// What keeps the machine from joining now; empty if nothing does. It runs ready_command.
std::string obstacle_to_joining(const BootSettings& settings);

// Changes with each boot. Empty if the kernel does not say.
std::string this_boot();
void power_off(const NodeConfig& node, std::string_view cause);

// A machine is paid for while it waits, so it asks often at first.
std::chrono::steady_clock::duration pause_after(std::chrono::steady_clock::duration waited);

}  // namespace capacity::node
