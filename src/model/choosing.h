#pragma once

#include <string>

#include "model/jobs.h"

namespace capacity {

// Whether the job has pools to choose from. A resumable job stays where it has begun, since its
// quote there covers all its slices.
inline bool has_choices(const JobMemory& memory) {
  return memory.tag && !memory.tag->choices.empty() && memory.progress.slices == 0;
}

// The site's own partitions that a job with choices lists.
inline const std::string& site_of(const JobMemory& memory) {
  return memory.choosing.site ? *memory.choosing.site : memory.tag->site;
}

// Whether the job waits at the site for a pool, or would go back there.
inline bool bursts(const JobMemory& memory) {
  return has_choices(memory) && memory.tag->burst && !site_of(memory).empty();
}

}  // namespace capacity
