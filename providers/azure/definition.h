#pragma once

#include <map>
#include <string>

#include "base/json.h"
#include "capacity/provider.h"

namespace capacity::azure {

// What goes into a VM beside its source's keys.
struct Additions {
  Json image;  // its definition in the gallery; null if it has none that we may read
  Json overrides;
};

// The source's overrides_file, read afresh.
CloudResult<Json> read_vm_overrides(const Source& source);
// The body that creates a VM. `subscription` is the one that it is created in.
Json vm_definition(const std::string& subscription, const Source& source, const std::string& name,
                   const std::map<std::string, std::string>& tags, const Additions& additions);

}  // namespace capacity::azure
