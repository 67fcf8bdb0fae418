#include "node/nvml.h"

#include <dlfcn.h>
#include <algorithm>

namespace capacity::node {
namespace {

// As nvml.h declares them.
constexpr int kNvmlNotSupported = 3;
constexpr int kNvmlFunctionNotFound = 13;
constexpr unsigned long long kNvmlXidEvent = 0x8;

struct NvmlUtilization {
  unsigned gpu;
  unsigned memory;
};

struct NvmlEventData {
  void* device;
  unsigned long long type;
  unsigned long long data;
  unsigned gpu_instance;
  unsigned compute_instance;
};

}  // namespace

template <class... Args>
int Nvml::call(const char* function, Args... args) const {
  auto* const address = reinterpret_cast<int (*)(Args...)>(dlsym(library_, function));
  return address != nullptr ? address(args...) : kNvmlFunctionNotFound;
}

Result<Nvml> Nvml::open(const std::string& library) {
  Nvml nvml;
  nvml.library_ = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (nvml.library_ == nullptr) return fail("cannot load NVML: {}", dlerror());
  unsigned count = 0;
  int status = nvml.call("nvmlInit_v2");
  if (status == 0) status = nvml.call("nvmlDeviceGetCount_v2", &count);
  for (unsigned index = 0; status == 0 && index < count; ++index) {
    status = nvml.call("nvmlDeviceGetHandleByIndex_v2", index, &nvml.devices_.emplace_back());
    nvml.order_.push_back(static_cast<int>(index));
  }
  if (status != 0) return fail("NVML failed with error {}; see what nvidia-smi says", status);
  return nvml;
}

std::vector<std::optional<int>> Nvml::minor_numbers() const {
  std::vector<std::optional<int>> numbers(devices_.size());
  for (std::size_t index = 0; index < devices_.size(); ++index) {
    unsigned number = 0;
    if (call("nvmlDeviceGetMinorNumber", devices_[index], &number) == 0)
      numbers[index] = static_cast<int>(number);
  }
  return numbers;
}

std::vector<std::optional<bool>> Nvml::busy() const {
  std::vector<std::optional<bool>> states(order_.size());
  for (std::size_t index = 0; index < order_.size(); ++index) {
    if (order_[index] < 0) continue;
    NvmlUtilization use{};
    const int status = call("nvmlDeviceGetUtilizationRates",
                            devices_.at(static_cast<std::size_t>(order_[index])), &use);
    // A GPU split by MIG says this. Slurm numbers its slices, so from here on its indexes are not
    // NVML's.
    if (status == kNvmlNotSupported) break;
    if (status == 0) states[index] = use.gpu > 0;
  }
  return states;
}

std::optional<XidEvent> Nvml::wait_for_xid(std::chrono::milliseconds timeout) {
  if (events_ == nullptr) {
    if (call("nvmlEventSetCreate", &events_) != 0) return std::nullopt;
    for (void* device : devices_) call("nvmlDeviceRegisterEvents", device, kNvmlXidEvent, events_);
  }
  NvmlEventData event{};
  if (call("nvmlEventSetWait_v2", events_, &event, static_cast<unsigned>(timeout.count())) != 0) {
    return std::nullopt;
  }
  const auto gpu =
      std::ranges::find(order_, std::ranges::find(devices_, event.device) - devices_.begin());
  if (event.type != kNvmlXidEvent || gpu == order_.end()) return std::nullopt;
  return XidEvent{static_cast<int>(gpu - order_.begin()), static_cast<int>(event.data)};
}

}  // namespace capacity::node
