#include "spank/memory.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <vector>

#include "capacity/text.h"

extern "C" {
#include <slurm/spank.h>
}

namespace capacity {
namespace {

constexpr const char* kPerCpu = "SLURM_MEM_PER_CPU";
constexpr const char* kPerGpu = "SLURM_MEM_PER_GPU";
constexpr const char* kPerNode = "SLURM_MEM_PER_NODE";
constexpr std::array kMemoryVariables{kPerCpu, kPerGpu, kPerNode};
constexpr std::int64_t kMostComponents = 128;  // Slurm's own limit

bool is_set(const std::string& name) { return std::getenv(name.c_str()) != nullptr; }
void forget(const std::string& name) { unsetenv(name.c_str()); }

// Each component of a heterogeneous job has variables of its own, with one of these endings.
std::vector<std::string> component_endings() {
  const char* size = std::getenv("SLURM_HET_SIZE");
  const auto count =
      std::min(parse_count(size == nullptr ? "" : size).value_or(0), kMostComponents);
  std::vector<std::string> endings;
  for (std::int64_t at = 0; at < count; ++at) endings.push_back("_HET_GROUP_" + std::to_string(at));
  return endings;
}

// Only --mem-per-gpu leaves its variable, so anything beside it is a default. Between the other two
// there is no telling, and a step that names no memory may use all of its job's.
void keep_one(const std::string& ending) {
  if (!is_set(kPerGpu + ending) && !(is_set(kPerCpu + ending) && is_set(kPerNode + ending))) return;
  forget(kPerCpu + ending);
  forget(kPerNode + ending);
}

void settle_for_step(const std::vector<std::string>& components) {
  for (const auto& ending : components) keep_one(ending);
  // The plain variables are the first component's, and srun applies them to every one.
  for (const auto* name : kMemoryVariables) {
    const auto replaces_it = [&](const std::string& ending) { return is_set(name + ending); };
    if (!std::ranges::all_of(components, replaces_it)) forget(name);
  }
  keep_one("");
}

// A new job inherits the environment of the one that submits it, and Slurm replaces only the
// variable of the kind that the new job has.
void settle_for_new_job(const std::vector<std::string>& components) {
  for (const auto* name : kMemoryVariables) {
    forget(name);
    for (const auto& ending : components) forget(name + ending);
  }
}

}  // namespace

void settle_memory_variables() {
  if (!is_set("SLURM_JOB_ID")) return;
  if (spank_context() == S_CTX_LOCAL) settle_for_step(component_endings());
  if (spank_context() == S_CTX_ALLOCATOR) settle_for_new_job(component_endings());
}

}  // namespace capacity
