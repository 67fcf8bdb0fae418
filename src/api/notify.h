#pragma once

#include <string>
#include <string_view>

#include "capacity/config.h"
#include "capacity/ids.h"
#include "capacity/text.h"
#include "system/process.h"

namespace capacity::api {

// Passes the broker's words on to a job's terminal or output. Slurm lets only root and SlurmUser
// do so, and the broker is neither.
inline Result<> notify_job(const SlurmConfig& slurm, JobId job, std::string_view text) {
  const auto ran = run_program(
      {slurm.scontrol, "notify", std::to_string(job.value), "capacity: " + one_line(text, 1000)},
      {.timeout = 10s});
  if (ran && ran->status == 0) return {};
  return fail("cannot show job {} a message: {}", job.value,
              ran ? one_line(trim(ran->errors)) : ran.error() + "; set slurm.scontrol");
}

}  // namespace capacity::api
