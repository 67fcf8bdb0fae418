#include "spank/memory.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <string_view>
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

void forget_all_but(std::string_view kept, const std::vector<std::string>& endings) {
  for (const auto* name : kMemoryVariables) {
    if (name == kept) continue;
    for (const auto& ending : endings) unsetenv((name + ending).c_str());
  }
}

// Each component of a heterogeneous job has variables of its own, under a new name and an old one.
std::vector<std::string> name_endings() {
  const char* size = std::getenv("SLURM_HET_SIZE");
  const auto count =
      std::min(parse_count(size == nullptr ? "" : size).value_or(0), kMostComponents);
  std::vector<std::string> endings{""};
  for (std::int64_t at = 0; at < count; ++at) {
    endings.push_back("_HET_GROUP_" + std::to_string(at));
    endings.push_back("_PACK_GROUP_" + std::to_string(at));
  }
  return endings;
}

// srun dies if it meets two kinds of variable, even for different components, and it applies one
// component's to those that have none. A step that names no memory may use all of its job's.
void settle_for_step(const std::vector<std::string>& endings) {
  const auto is_everywhere = [&](const char* name) {
    return std::ranges::all_of(endings, [&](const auto& ending) {
      return ending.starts_with("_PACK") || is_set(name + ending);
    });
  };
  // Only --mem-per-gpu leaves its variable, so anything beside it is a default. Between the other
  // two there is no telling.
  std::string_view kept;
  if (is_everywhere(kPerGpu)) {
    kept = kPerGpu;
  } else if (is_everywhere(kPerCpu) != is_everywhere(kPerNode)) {
    kept = is_everywhere(kPerCpu) ? kPerCpu : kPerNode;
  }
  forget_all_but(kept, endings);
}

}  // namespace

void settle_memory_variables() {
  if (!is_set("SLURM_JOB_ID")) return;
  if (spank_context() == S_CTX_LOCAL) settle_for_step(name_endings());
  // A new job inherits the environment of the one that submits it, and Slurm replaces only the
  // variable of the kind that the new job has.
  if (spank_context() == S_CTX_ALLOCATOR) forget_all_but("", name_endings());
}

}  // namespace capacity
