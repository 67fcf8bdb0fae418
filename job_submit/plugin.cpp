#include <exception>
#include <utility>

#include "capacity/placement.h"
#include "job_submit/job_desc.h"
#include "job_submit/live_config.h"
#include "job_submit/slurm_abi.h"
#include "system/clock.h"
#include "system/files.h"

namespace capacity {
namespace {

// Not a smart pointer: slurmctld may exit without calling fini, while other threads still read it.
LiveConfig* live_config = nullptr;

bool slurm_has_partition(const std::string& name) {
  // Slurm does not write to the name.
  return find_part_record == nullptr ||
         find_part_record(const_cast<char*>(name.c_str())) != nullptr;
}

Refusable<std::optional<Placement>> place_without_config(const JobRequest& request,
                                                         std::string_view cause) {
  if (request.options == JobOptions{}) return std::nullopt;
  return fail("cloud jobs cannot be placed until an admin mends the config: {}", cause);
}

Refusable<std::optional<Placement>> place_by_live_config(const JobRequest& request) {
  if (live_config == nullptr) return place_without_config(request, "see slurmctld's log");
  const LiveConfig::Reader reader(*live_config);
  const auto& config = reader.get();
  return config ? place(*config, request, slurm_has_partition)
                : place_without_config(request, config.error());
}

int submit(job_desc_msg_t& job, char** message) {
  remove_our_variables(job);
  const auto placement = read_request(job, wall_clock()).and_then(place_by_live_config);
  if (!placement) {
    tell_user(message, placement.error().text);
    return error_code_of(placement.error());
  }
  if (const auto& ours = *placement) {
    apply_placement(*ours, job);
    tell_user(message, ours->quote);
    if (!ours->caution.empty()) tell_user(message, ours->caution);
  }
  return SLURM_SUCCESS;
}

}  // namespace
}  // namespace capacity

extern "C" const char plugin_name[] = "Cloud capacity placement";
extern "C" const char plugin_type[] = "job_submit/capacity";
extern "C" const uint32_t plugin_version = SLURM_VERSION_NUMBER;

// A failure here would stop slurmctld, so there is none.
extern "C" int init() noexcept {
  try {
    if (capacity::live_config == nullptr) {
      capacity::live_config = new capacity::LiveConfig(capacity::config_path());
    }
  } catch (const std::exception& error) {
    slurm_error("capacity: cannot start: %s", error.what());
  }
  return SLURM_SUCCESS;
}

extern "C" void fini() noexcept { delete std::exchange(capacity::live_config, nullptr); }

// slurmctld holds its locks here and may call from several threads: no I/O, and no waiting.
extern "C" int job_submit(job_desc_msg_t* job, uint32_t /*uid*/, char** message) noexcept {
  try {
    return capacity::submit(*job, message);
  } catch (const std::exception& error) {
    slurm_error("capacity: job_submit: %s", error.what());
  }
  return SLURM_ERROR;
}

// Slurm shows only the changed fields here, so the broker checks the whole job at allocation. The
// fourth argument that Slurm passes from 23.02 is not needed.
extern "C" int job_modify(job_desc_msg_t* /*change*/, void* /*job*/, uint32_t /*uid*/) noexcept {
  return SLURM_SUCCESS;
}
