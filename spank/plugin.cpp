#include <exception>

#include "spank/client.h"
#include "spank/memory.h"
#include "spank/meter.h"
#include "spank/options.h"
#include "spank/slices.h"

// SPANK_PLUGIN defines these without `extern`, which in C++ exports nothing.
extern "C" const char plugin_name[] = "capacity";
extern "C" const char plugin_type[] = "spank";
extern "C" const unsigned int plugin_version = SLURM_VERSION_NUMBER;
extern "C" const unsigned int spank_plugin_version = 1;

// A failure would stop every sbatch on the cluster, ours or not.
extern "C" int slurm_spank_init(spank_t spank, int /*count*/, char** /*arguments*/) {
  try {
    capacity::register_options(spank);
    capacity::settle_memory_variables();
  } catch (const std::exception& error) {
    slurm_error("capacity: cannot add options: %s", error.what());
  }
  return ESPANK_SUCCESS;
}

extern "C" int slurm_spank_init_post_opt(spank_t spank, int /*count*/, char** /*arguments*/) {
  if (spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR) {
    capacity::wait_longer_for_nodes();
    capacity::pass_on_defaults(spank);
  }
  return ESPANK_SUCCESS;
}

extern "C" int slurm_spank_local_user_init(spank_t spank, int /*count*/, char** /*arguments*/) {
  try {
    capacity::recall_node_addresses(spank);
  } catch (const std::exception& error) {
    slurm_error("capacity: cannot look up the job's nodes: %s", error.what());
  }
  return ESPANK_SUCCESS;
}

extern "C" int slurm_spank_job_prolog(spank_t spank, int count, char** arguments) {
  capacity::meter_prolog(spank, count, arguments);
  return ESPANK_SUCCESS;
}

extern "C" int slurm_spank_job_epilog(spank_t spank, int count, char** arguments) {
  capacity::meter_epilog(spank, count, arguments);
  capacity::requeue_after_slice(spank);
  return ESPANK_SUCCESS;
}
