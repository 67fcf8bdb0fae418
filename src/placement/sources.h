#pragma once

#include <string>
#include <vector>

#include "capacity/config.h"
#include "capacity/job_options.h"

namespace capacity {

using Sources = std::vector<const Source*>;

// Whether a word of --capacity means this source.
bool answers_to(const Source& source, std::string_view word);
// Whether the options say where machines may come from.
bool narrows_sources(const JobOptions& options);
// Whether they name one of this pool's sources by its own name, which picks the pool as well.
bool names_source_of(const JobOptions& options, const Pool& pool);
// Refuses a source that no pool has.
Result<> check_source_names(const Config& config, const JobOptions& options);
// The pool's sources that the job accepts, in the order to try them.
Sources accepted_sources(const Pool& pool, const JobOptions& options);

std::vector<std::string> names_of(const Sources& sources);
// "flex (dws), gce-on-demand (on-demand)"
std::string describe_sources(const Pool& pool);

}  // namespace capacity
