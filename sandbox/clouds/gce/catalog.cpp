#include "sandbox/clouds/gce/project.h"

namespace capacity::standins::gce {

// Some of Google's own machine types, beside those that are made up to fit the pools.
std::map<std::string, Json> catalog() {
  std::map<std::string, Json> types;
  const auto add = [&](const char* name, int cpus, int gigabytes, const char* architecture,
                       const char* gpu = nullptr, int gpus = 0) {
    auto& type = types[name] = {{"name", name},
                                {"guestCpus", cpus},
                                {"memoryMb", gigabytes * 1024},
                                {"architecture", architecture}};
    if (gpu == nullptr) return;
    type["accelerators"][0] = {{"guestAcceleratorType", gpu}, {"guestAcceleratorCount", gpus}};
  };
  add("a3-megagpu-8g", 208, 1872, "X86_64", "nvidia-h100-mega-80gb", 8);
  add("a2-ultragpu-1g", 12, 170, "X86_64", "nvidia-a100-80gb", 1);
  add("a4x-highgpu-4g", 140, 884, "ARM64", "nvidia-gb200", 4);
  add("c2-standard-30", 30, 120, "X86_64");
  add("c2-standard-60", 60, 240, "X86_64");
  add("t2d-standard-4", 4, 16, "X86_64");
  return types;
}

}  // namespace capacity::standins::gce
