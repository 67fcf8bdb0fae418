#include "providers/ec2/platform.h"

#include <array>

#include "capacity/text.h"

namespace capacity::ec2 {

std::string platform_of(const Image& image) {
  constexpr std::array kSpeltAlike = {kUsualPlatform, "Red Hat Enterprise Linux", "SUSE Linux",
                                      "Ubuntu Pro"};
  if (image.platform == "Red Hat Enterprise Linux with HA") return "RHEL with HA";
  if (image.platform == "Ubuntu Pro Linux") return "Ubuntu Pro";
  return contains(kSpeltAlike, image.platform) ? image.platform : "";
}

CloudResult<std::string> platform_to_reserve(const Channel& channel,
                                             const CloudResult<Image>& image) {
  if (!image && !is_lasting(image.error())) return tl::unexpected(image.error());
  const auto configured = channel.source.settings.get("platform");
  const auto actual = image ? platform_of(*image) : "";
  if (configured.empty() || actual.empty() || configured == actual) {
    return actual.empty() ? configured : actual;
  }
  return cloud_error(
      CloudError::Kind::kPermanent,
      fmt::format("the image is for {}, so it cannot use a reservation for {}; remove "
                  "platform, or change the image",
                  actual, configured));
}

}  // namespace capacity::ec2
