#include "providers/ec2/blocks.h"

#include <algorithm>

#include "capacity/text.h"
#include "providers/ec2/platform.h"

namespace capacity::ec2 {
namespace {

constexpr int kLargestBlock = 64;
constexpr int kLongestBlockDays = 182;
constexpr Seconds kShortestNotice = 30min;
constexpr Seconds kLongestNotice = 56 * kDay;
constexpr Seconds kChangeover = 11h + 30min;  // UTC, when every block ends

template <class... Args>
tl::unexpected<CloudError> ruled_out(fmt::format_string<Args...> format, Args&&... args) {
  return cloud_error(CloudError::Kind::kPermanent,
                     fmt::format(format, std::forward<Args>(args)...));
}

// Whole days up to 14, and then whole weeks.
std::int64_t block_days(Time start, Time must_last_until) {
  const auto days = std::chrono::ceil<std::chrono::days>(must_last_until - start).count();
  return days <= 14 ? days : (days + 6) / 7 * 7;
}

CloudResult<std::vector<Offer>> list_offerings(const Channel& channel, const std::string& type,
                                               const FormFields& fields) {
  std::vector<Offer> offers;
  const auto read = [&](pugi::xml_node page) {
    for (const auto item : page.child("capacityBlockOfferingSet").children("item")) {
      const auto start = time_in(item, "startDate");
      const auto end = time_in(item, "endDate");
      const auto fee = parse_money(item.child_value("upfrontFee"));
      const std::string zone = item.child_value("availabilityZone");
      if (!start || !end || !fee || !contains(channel.source.zones, zone)) continue;
      offers.push_back(
          {.id = item.child_value("capacityBlockOfferingId"),
           .zone = zone,
           .machines = item.child("instanceCount").text().as_int(),
           .from = *start,
           .to = *end - early_termination(type),
           .price = *fee,
           .cancelling = fmt::format("A Capacity Block is paid in full, in {}, when it is bought, "
                                     "and cannot be cancelled or changed.",
                                     item.child_value("currencyCode"))});
    }
  };
  return channel.api.list("DescribeCapacityBlockOfferings", fields, read).map([&] {
    return std::move(offers);
  });
}

// A block is prepaid and final, so its platform is never guessed.
CloudResult<std::string> block_platform(const Channel& channel) {
  const auto recipe = channel.recipe();
  if (!recipe) return ruled_out("{}", recipe.error());
  const auto image = read_image(channel.api, *recipe);
  auto platform = platform_to_reserve(channel, image);
  if (!platform || !platform->empty()) return platform;
  if (image) {
    return ruled_out(
        "the image is billed as '{}'; set platform to that of the reservations it can use",
        one_line(image->platform, 80));
  }
  return ruled_out(
      "a Capacity Block must have the image's platform; set platform, or attach what `scapacity "
      "policy {}` prints, so that the image can be read ({})",
      channel.cloud, image.error().message);
}

}  // namespace

CloudResult<std::vector<Offer>> block_offers(const Channel& channel, const OfferQuery& query) {
  const auto recipe = channel.recipe();
  if (!recipe) return ruled_out("{}", recipe.error());
  const auto& type = recipe->instance_type;
  const auto now = channel.now();
  const auto start = std::chrono::floor<std::chrono::days>(query.from - kChangeover) + kChangeover;
  const auto days = block_days(start, query.to + early_termination(type));
  if (query.machines > kLargestBlock) {
    return ruled_out("a Capacity Block holds at most {} machines; add several windows",
                     kLargestBlock);
  }
  if (query.from < now + kShortestNotice || query.from > now + kLongestNotice) {
    return ruled_out("a Capacity Block bought now can start from {} to {}",
                     format_time(now + kShortestNotice), format_time(now + kLongestNotice));
  }
  if (days > kLongestBlockDays) {
    return ruled_out("a Capacity Block lasts at most {} days", kLongestBlockDays);
  }
  if (const auto platform = block_platform(channel); !platform)
    return tl::unexpected(platform.error());
  auto offers = list_offerings(channel, type,
                               {{"InstanceType", type},
                                {"InstanceCount", std::to_string(query.machines)},
                                {"CapacityDurationHours", std::to_string(days * 24)},
                                {"StartDateRange", format_time(std::max<Time>(start, now))}});
  if (!offers) {
    if (!has_code(offers.error(), "InvalidParameterValue")) return offers;
    return ruled_out(
        "{} (for a shape with no Capacity Blocks, hold a reservation, or accept a "
        "best-effort window)",
        offers.error().message);
  }
  if (offers->empty()) {
    return cloud_error(CloudError::Kind::kNoCapacity,
                       fmt::format("EC2 offers no Capacity Block of {} x {} in {}; try fewer "
                                   "machines, fewer days or another zone",
                                   query.machines, type, join(channel.source.zones, ", ")));
  }
  const auto nearest = *std::ranges::min_element(*offers, {}, &Offer::from);
  std::erase_if(*offers, [&](const Offer& o) { return o.from > query.from || o.to < query.to; });
  if (offers->empty()) {
    return cloud_error(CloudError::Kind::kNoCapacity,
                       fmt::format("no Capacity Block covers those dates; the nearest is usable "
                                   "from {} to {} in {}, for {}",
                                   format_time(nearest.from), format_time(nearest.to), nearest.zone,
                                   format_cents(nearest.price)));
  }
  std::ranges::stable_sort(*offers, {}, &Offer::price);
  return offers;
}

CloudResult<std::string> buy_block(const Channel& channel, const Offer& offer,
                                   const OrderKey& key) {
  // The purchase takes no idempotency key, so the tag is all that shows an earlier one.
  const auto marks = channel.marks({{kBookingTag, key.value}});
  const auto held = current_reservations(channel.api);
  if (!held) return tl::unexpected(held.error());
  for (const auto& reservation : *held) {
    if (reservation.has_tags(marks) && !reservation.failed()) return reservation.id;
  }
  const auto platform = block_platform(channel);
  if (!platform) return tl::unexpected(platform.error());
  FormFields fields = {{"CapacityBlockOfferingId", offer.id}, {"InstancePlatform", *platform}};
  add_reservation_tags(fields, "TagSpecification.1", marks);
  const auto reply = channel.api.call("PurchaseCapacityBlock", fields);
  if (reply) return read_reservation(reply->document_element().child("capacityReservation")).id;
  auto error = reply.error();
  if (error.kind == CloudError::Kind::kUnknown) {
    error.message += fmt::format(
        "; it may have been bought, so look for a Capacity Block tagged "
        "{}={} before buying again",
        kBookingTag, key.value);
  }
  return tl::unexpected(error);
}

}  // namespace capacity::ec2
