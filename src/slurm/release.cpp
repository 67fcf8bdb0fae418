#include "slurm/release.h"

#include <slurm/slurm_version.h>

namespace capacity {

int slurm_release() {
  return 100 * SLURM_VERSION_MAJOR(SLURM_VERSION_NUMBER) +
         SLURM_VERSION_MINOR(SLURM_VERSION_NUMBER);
}

std::uint32_t slurm_version_number() { return SLURM_VERSION_NUMBER; }

}  // namespace capacity
