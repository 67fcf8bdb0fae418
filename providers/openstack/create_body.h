#pragma once

#include <map>
#include <string>

#include "base/json.h"
#include "capacity/provider.h"

namespace capacity::openstack {

// The source's overrides_file, read afresh.
CloudResult<Json> read_server_overrides(const Source& source);
// The body that creates `count` servers of a source, each with `marks` in its metadata.
Json create_body(const Source& source, const std::string& name, int count,
                 const std::map<std::string, std::string>& marks, const Json& overrides);

}  // namespace capacity::openstack
