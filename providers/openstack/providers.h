#pragma once

#include <memory>
#include <string>
#include <vector>

#include "providers/openstack/nova.h"

namespace capacity::openstack {

// Wakes existing servers, and shelves or stops them. It leaves alone those that are `taken`, by
// another source that lists them too.
std::unique_ptr<Provider> make_listed(Nova& nova, const Source& source,
                                      std::vector<std::string> taken);
// Creates servers and deletes them.
std::unique_ptr<Provider> make_created(Nova& nova, const Pool& pool, const Source& source);

}  // namespace capacity::openstack
