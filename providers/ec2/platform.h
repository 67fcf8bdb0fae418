#pragma once

#include <string>

#include "providers/ec2/channel.h"
#include "providers/ec2/launch_template.h"

// A reservation takes only instances whose image has its platform.
namespace capacity::ec2 {

constexpr const char* kUsualPlatform = "Linux/UNIX";

// In a reservation's words. Empty if we do not know which one fits.
std::string platform_of(const Image& image);
// For a reservation that we make or buy: the image's, or else the config's, or else empty. It is an
// error if the two differ.
CloudResult<std::string> platform_to_reserve(const Channel& channel,
                                             const CloudResult<Image>& image);

}  // namespace capacity::ec2
