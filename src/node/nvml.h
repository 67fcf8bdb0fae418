#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "capacity/result.h"

namespace capacity::node {

struct XidEvent {
  int gpu = 0;
  int xid = 0;
};

// NVIDIA's management library. It is loaded at run time, so that one build serves nodes with and
// without a driver, and it stays loaded.
class Nvml {
 public:
  static Result<Nvml> open(const std::string& library);

  int gpu_count() const { return static_cast<int>(devices_.size()); }
  // The N of /dev/nvidiaN for each GPU, where that can be told.
  std::vector<std::optional<int>> minor_numbers() const;
  // From now on GPU i is the one that NVML numbers `order[i]`, or none if that is -1.
  void renumber(std::vector<int> order) { order_ = std::move(order); }
  // Whether each GPU ran a kernel in the last moment, where that can be told.
  std::vector<std::optional<bool>> busy() const;
  // Xids are heard from the first call on. Returns at once if the driver has no events to give.
  std::optional<XidEvent> wait_for_xid(std::chrono::milliseconds timeout);

 private:
  // NVML's functions all return a status, of which 0 is success.
  template <class... Args>
  int call(const char* function, Args... args) const;

  void* library_ = nullptr;
  std::vector<void*> devices_;
  std::vector<int> order_;
  void* events_ = nullptr;
};

}  // namespace capacity::node
