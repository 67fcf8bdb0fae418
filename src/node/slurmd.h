#pragma once

#include <sys/types.h>
#include <optional>
#include <string>

#include "capacity/config.h"

namespace capacity::node {

// Tells a process from a later one with the same id.
struct ProcessIdentity {
  pid_t pid = 0;
  std::string started;  // in the kernel's ticks since boot
};

// The slurmd on this machine, which may have been started by an earlier run of the service.
class Slurmd {
 public:
  explicit Slurmd(ProcessIdentity process = {}) : process_(std::move(process)) {}

  // `booted` reports a reboot: Slurm waits for that from a new machine, and ends the jobs of an
  // old one.
  Result<> start(const Command& command, const std::string& node, bool booted);
  void stop();
  bool running();
  // How it last ended, if we were its parent.
  std::optional<int> exit_status() const { return exit_status_; }
  const ProcessIdentity& process() const { return process_; }

 private:
  ProcessIdentity process_;
  std::optional<int> exit_status_;
};

}  // namespace capacity::node
