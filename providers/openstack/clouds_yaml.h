#pragma once

#include <string>

#include "capacity/result.h"

namespace capacity::openstack {

struct Login {
  std::string auth_url;  // ends in /v3
  std::string id;
  std::string secret;
  std::string region;  // empty for any
  std::string interface;
  std::string ca_file;
};

// `entry` may be empty if the file has only one. No error quotes the file's values.
Result<Login> read_clouds_yaml(const std::string& path, const std::string& entry);

}  // namespace capacity::openstack
