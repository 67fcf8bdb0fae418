#pragma once

#include <vector>

#include "providers/ec2/launch_template.h"

namespace capacity::ec2 {

// Warns of the volumes and network interfaces that would outlive an instance.
std::vector<Finding> check_leftovers(const Recipe& recipe, const LaunchTemplate& launch_template,
                                     const Image& image, bool uses_template_interfaces);

}  // namespace capacity::ec2
