#pragma once

#include <map>
#include <string>

#include "providers/ec2/api.h"
#include "providers/ec2/recipe.h"

// What a source's launch template and image add to its launches.
namespace capacity::ec2 {

// Whether each volume is deleted with its instance, by device. One that does not say is left out.
using VolumeFates = std::map<std::string, bool>;

struct LaunchTemplate {
  std::string account;  // ours, since a template cannot be shared
  std::string placement_group;
  std::string image;  // an id, or a parameter of Systems Manager
  VolumeFates volumes;
  Json interfaces;  // as RunInstances takes them, with every value as text
};

struct Image {
  std::string platform;  // as EC2 bills it
  VolumeFates volumes;
};

CloudResult<LaunchTemplate> read_template(Api& api, const Recipe& recipe);
// The override's image, or else the template's.
CloudResult<Image> read_image(Api& api, const Recipe& recipe);

}  // namespace capacity::ec2
