#pragma once

#include <string>

#include "capacity/config.h"

// The resource ids of what a source uses.
namespace capacity::azure {

std::string group_id(const std::string& subscription, const Source& source);
std::string vm_id(const std::string& subscription, const Source& source, const std::string& name);
std::string availability_set_id(const std::string& subscription, const Source& source);
// The definition in a gallery, whether the source names it or one of its versions. It is empty for
// a managed image.
std::string image_definition_id(const Source& source);
// An id as the path of a URL.
std::string path_of(const std::string& id);

}  // namespace capacity::azure
