#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "sandbox/clouds/stand_in.h"
#include "sandbox/cluster/keeper.h"
#include "sandbox/cluster/setup.h"

namespace capacity::sandbox {

enum class BootFault {
  kNone,
  kHang,   // the node service never starts
  kFail,   // slurmd exits at once
  kShort,  // one GPU is missing
};

// Writes a machine's own folder, and returns `command` as it runs there. Site nodes have one too.
Program on_machine(const Setup& setup, const std::string& address, int gpus, Command command,
                   BootFault fault = BootFault::kNone);

// The stand-in clouds' machines. They boot and halt on a thread of its own, so no call waits.
class Machines {
 public:
  Machines(const Setup& setup, std::chrono::milliseconds boot_time);
  ~Machines();

  standins::Hardware hardware();
  void halt(const std::string& address);
  // Replaces what was planned for coming boots.
  void plan_boots(BootFault fault, int count);
  // "ADDRESS POOL" for each machine that is booting or up.
  std::vector<std::string> list() const;

 private:
  using Clock = std::chrono::steady_clock;
  struct Machine {
    std::string pool;
    int gpus = 0;
    BootFault fault = BootFault::kNone;
    std::unique_ptr<Kept> service;
  };

  std::string boot(const Pool& pool);
  void work();
  void start_service(const std::string& address, std::unique_lock<std::mutex>& lock);

  const Setup& setup_;
  const std::chrono::milliseconds boot_time_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, Machine> machines_;
  std::deque<std::pair<Clock::time_point, std::string>> booting_;
  std::vector<std::unique_ptr<Kept>> halting_;
  BootFault planned_fault_ = BootFault::kNone;
  int planned_count_ = 0;
  int booted_ = 0;
  bool stopping_ = false;
  std::thread worker_;
};

}  // namespace capacity::sandbox
