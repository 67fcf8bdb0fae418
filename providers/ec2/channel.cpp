#include "providers/ec2/channel.h"

#include "capacity/text.h"

namespace capacity::ec2 {

Tags Channel::marks(Tags more) const {
  more[kInstallTag] = install_id;
  more[kSourceTag] = source.name;
  return more;
}

Result<Recipe> Channel::recipe() const {
  return overrides.read().and_then(
      [&](const Json& arguments) { return make_recipe(source, arguments); });
}

bool Channel::could_use(const Recipe& recipe, const Reservation& reservation) const {
  if (reservation.instance_type != recipe.instance_type || reservation.block != recipe.block ||
      !contains(source.zones, reservation.zone)) {
    return false;
  }
  if (reservation.id == recipe.reservation) return true;
  if (reservation.interruptible && !recipe.interruptible) return false;
  if (recipe.block) return reservation.has_tags(marks());
  return recipe.reservation.empty() && (reservation.open || !recipe.resource_group.empty());
}

}  // namespace capacity::ec2
