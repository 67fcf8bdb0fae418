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

std::vector<std::string> pools_of(const Tag& tag) {
  if (tag.choices.empty()) return {tag.pool};
  std::vector<std::string> pools;
  pools.reserve(tag.choices.size());
  for (const auto& choice : tag.choices) pools.push_back(choice.pool);
  return pools;
}

// `paused` gets a line for the user, if any of the job's pools is.
Refusable<std::optional<Placement>> place_by_live_config(JobRequest request, std::string& paused) {
  if (live_config == nullptr) return place_without_config(request, "see slurmctld's log");
  const LiveConfig::Reader reader(*live_config);
  const auto& config = reader.get();
  if (!config) return place_without_config(request, config.error());
  const auto& bulletin = reader.bulletin();
  if (bulletin) request.site_features = &bulletin->site_features;
  auto placed = place(*config, request, slurm_has_partition);
  if (bulletin && !bulletin->pauses.empty() && placed && *placed && (*placed)->tag)
    paused = pause_line(*bulletin, pools_of(*(*placed)->tag));
  return placed;
}

int submit(job_desc_msg_t& job, char** message) {
  remove_our_variables(job);
  std::string paused;
  const auto placement = read_request(job, wall_clock()).and_then([&](JobRequest&& request) {
    return place_by_live_config(std::move(request), paused);
  });
  if (!placement) {
    tell_user(message, placement.error().text);
    return error_code_of(placement.error());
  }
  if (const auto& ours = *placement) {
    apply_placement(*ours, job);
    tell_user(message, ours->quote);
    if (!ours->caution.empty()) tell_user(message, ours->caution);
    if (!paused.empty()) tell_user(message, paused);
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
