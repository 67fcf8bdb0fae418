#pragma once

#include "capacity/placement.h"

namespace capacity {

// The pool of the site's own nodes that the job names, by class or partition; null if none.
Result<const Pool*> find_site_pool(const Config& config, const JobRequest& job);
Refusable<Placement> place_on_site_nodes(const Pool& pool, const JobRequest& job);

}  // namespace capacity
