#include "providers/ec2/room.h"

#include <limits>

#include "capacity/text.h"

namespace capacity::ec2 {
namespace {

CloudResult<Room> room_in_block(const OrderSpec& order, const std::vector<Reservation>& blocks) {
  const Reservation* best = nullptr;
  auto why = fmt::format("no Capacity Block is active in {}", order.zone);
  for (const auto& block : blocks) {
    if (block.zone != order.zone) continue;
    const auto until = block.usable_until().value_or(Time::max());
    if (!block.active()) {
      if (block.start)
        why = fmt::format("Capacity Block {} starts at {}", block.id, format_time(*block.start));
    } else if (until < order.created + order.needed) {
      why = fmt::format(
          "EC2 terminates the machines of Capacity Block {} from {}, too soon for the "
          "{} needed",
          block.id, format_time(until), format_duration(order.needed));
    } else if (best == nullptr || block.available > best->available) {
      best = &block;
    }
  }
  if (best == nullptr) return cloud_error(CloudError::Kind::kNoCapacity, why);
  return Room{best->id, std::numeric_limits<int>::max()};
}

}  // namespace

CloudResult<Room> find_room(const OrderSpec& order, const Recipe& recipe,
                            const std::vector<Reservation>& usable) {
  if (recipe.block) return room_in_block(order, usable);
  if (!recipe.spills) return Room{.machines = std::numeric_limits<int>::max()};
  int free = 0;
  for (const auto& reservation : usable) {
    if (reservation.active() && reservation.zone == order.zone) free += reservation.available;
  }
  if (free >= order.count) return Room{.machines = free};
  return cloud_error(CloudError::Kind::kNoCapacity,
                     fmt::format("the reservations in {} have room for {}, not {}", order.zone,
                                 counted(free, "machine"), order.count));
}

}  // namespace capacity::ec2
