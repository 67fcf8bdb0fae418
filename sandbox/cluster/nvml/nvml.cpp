// A stand-in for NVIDIA's management library, with its ABI. CAPACITY_SANDBOX_GPUS is the number of
// GPUs, and CAPACITY_SANDBOX_MACHINE the folder in which `capacity-sandbox gpu` leaves their state.
// That state is by device number. As on many real machines, NVML's own indexes are in another
// order.
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>

namespace {

enum Status {
  kSuccess = 0,
  kUninitialized = 1,
  kInvalidArgument = 2,
  kNotSupported = 3,
  kInsufficientSize = 7,
  kDriverNotLoaded = 9,
  kTimeout = 10,
};

constexpr unsigned kMostGpus = 64;
constexpr unsigned long long kXidEvent = 0x8;
constexpr unsigned kNoInstance = 0xFFFFFFFF;

struct Device {};
std::array<Device, kMostGpus> devices;
std::atomic<int> users = 0;

struct Utilization {
  unsigned gpu;
  unsigned memory;
};

struct Event {
  Device* device;
  unsigned long long type;
  unsigned long long data;
  unsigned gpu_instance;
  unsigned compute_instance;
};

// For each GPU, how far into the file of Xids it has been served; earlier events are lost.
struct EventSet {
  std::array<bool, kMostGpus> registered{};
  std::array<long, kMostGpus> heard{};
};

std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

unsigned gpu_count() {
  const auto count = std::strtoul(setting("CAPACITY_SANDBOX_GPUS").c_str(), nullptr, 10);
  return std::min(static_cast<unsigned>(count), kMostGpus);
}

std::ifstream state_file(const std::string& name) {
  return std::ifstream(setting("CAPACITY_SANDBOX_MACHINE") + "/" + name);
}

unsigned minor_of(const Device* device) { return static_cast<unsigned>(device - devices.data()); }

Status check(bool arguments_are_valid) {
  if (users == 0) return kUninitialized;
  return arguments_are_valid ? kSuccess : kInvalidArgument;
}

Status check(const Device* device, const void* result) {
  return check(device != nullptr && minor_of(device) < gpu_count() && result != nullptr);
}

// The file has one "GPU XID" a line.
bool next_xid(EventSet& set, Event& event) {
  auto file = state_file("xids");
  unsigned gpu = 0;
  unsigned long long xid = 0;
  for (long line = 1; file >> gpu >> xid; ++line) {
    if (gpu >= kMostGpus || !set.registered.at(gpu) || line <= set.heard.at(gpu)) continue;
    set.heard.at(gpu) = line;
    event = {&devices.at(gpu), kXidEvent, xid, kNoInstance, kNoInstance};
    return true;
  }
  return false;
}

}  // namespace

// The types above are private to this file, so the entry points take them as void*.
extern "C" {

int nvmlInit_v2() {
  if (setting("CAPACITY_SANDBOX_GPUS").empty()) return kDriverNotLoaded;
  ++users;
  return kSuccess;
}

int nvmlShutdown() {
  if (users == 0) return kUninitialized;
  --users;
  return kSuccess;
}

const char* nvmlErrorString(int status) {
  switch (status) {
    case kSuccess: return "Success";
    case kUninitialized: return "Uninitialized";
    case kInvalidArgument: return "Invalid Argument";
    case kNotSupported: return "Not Supported";
    case kInsufficientSize: return "Insufficient Size";
    case kDriverNotLoaded: return "Driver Not Loaded";
    case kTimeout: return "Timeout";
    default: return "Unknown Error";
  }
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  const auto status = check(count != nullptr);
  if (status == kSuccess) *count = gpu_count();
  return status;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  const auto status = check(index < gpu_count() && device != nullptr);
  if (status == kSuccess) *device = &devices.at(gpu_count() - 1 - index);
  return status;
}

int nvmlDeviceGetIndex(void* handle, unsigned* index) {
  const auto* device = static_cast<Device*>(handle);
  const auto status = check(device, index);
  if (status == kSuccess) *index = gpu_count() - 1 - minor_of(device);
  return status;
}

int nvmlDeviceGetMinorNumber(void* handle, unsigned* minor) {
  const auto* device = static_cast<Device*>(handle);
  const auto status = check(device, minor);
  if (status == kSuccess) *minor = minor_of(device);
  return status;
}

int nvmlDeviceGetUUID(void* handle, char* uuid, unsigned size) {
  const auto* device = static_cast<Device*>(handle);
  if (const auto status = check(device, uuid); status != kSuccess) return status;
  const int length =
      std::snprintf(uuid, size, "GPU-00000000-0000-4000-8000-%012x", minor_of(device));
  return static_cast<unsigned>(length) < size ? kSuccess : kInsufficientSize;
}

int nvmlDeviceGetUtilizationRates(void* handle, void* result) {
  const auto* device = static_cast<Device*>(handle);
  if (const auto status = check(device, result); status != kSuccess) return status;
  auto& rates = *static_cast<Utilization*>(result);
  rates = {100, 100};
  // This GPU's load, or else the machine's, or else every machine's.
  for (const auto& name :
       {"load-" + std::to_string(minor_of(device)), std::string("load"), std::string("../load")}) {
    auto file = state_file(name);
    if (!file) continue;
    if (!(file >> rates.gpu)) return kNotSupported;
    rates.memory = rates.gpu;
    break;
  }
  return kSuccess;
}

int nvmlEventSetCreate(void** set) {
  const auto status = check(set != nullptr);
  if (status == kSuccess) *set = new EventSet;
  return status;
}

int nvmlEventSetFree(void* set) {
  delete static_cast<EventSet*>(set);
  return kSuccess;
}

int nvmlDeviceGetSupportedEventTypes(void* handle, unsigned long long* types) {
  const auto status = check(static_cast<Device*>(handle), types);
  if (status == kSuccess) *types = kXidEvent | 0x2U;
  return status;
}

int nvmlDeviceRegisterEvents(void* handle, unsigned long long types, void* set_handle) {
  const auto* device = static_cast<Device*>(handle);
  auto* set = static_cast<EventSet*>(set_handle);
  if (const auto status = check(device, set); status != kSuccess) return status;
  auto file = state_file("xids");
  set->registered.at(minor_of(device)) = (types & kXidEvent) != 0;
  set->heard.at(minor_of(device)) = std::count(std::istreambuf_iterator<char>(file), {}, '\n');
  return kSuccess;
}

int nvmlEventSetWait_v2(void* set, void* event, unsigned timeout_ms) {
  using Clock = std::chrono::steady_clock;
  if (const auto status = check(set != nullptr && event != nullptr); status != kSuccess) {
    return status;
  }
  const auto deadline = Clock::now() + std::chrono::milliseconds(timeout_ms);
  while (!next_xid(*static_cast<EventSet*>(set), *static_cast<Event*>(event))) {
    if (Clock::now() >= deadline) return kTimeout;
    std::this_thread::sleep_until(
        std::min(deadline, Clock::now() + std::chrono::milliseconds(200)));
  }
  return kSuccess;
}

}  // extern "C"
