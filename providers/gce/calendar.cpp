#include "providers/gce/calendar.h"

#include <algorithm>
#include <set>

#include "providers/gce/errors.h"

namespace capacity::gce {
namespace {

constexpr Seconds kLeastNotice = 87h;
constexpr Seconds kMostNotice = 60 * kDay;
constexpr Seconds kShortestBooking = kDay;
constexpr Seconds kLongestBooking = 90 * kDay;
constexpr int kMostBooked = 80;
constexpr const char* kOtherWays =
    "a dws source can hold a best-effort window, and a reservation source a guaranteed one";

Result<> check_calendar_rules(const OfferQuery& query, const std::string& machine_type, Time now) {
  if (!can_be_booked(machine_type)) {
    return fail("calendar mode has only A4 and 8-GPU A3 machines, not {}; {}", machine_type,
                kOtherWays);
  }
  if (query.machines < 1 || query.machines > kMostBooked) {
    return fail("calendar mode books 1 to {} machines at a time", kMostBooked);
  }
  if (query.from < now + kLeastNotice) {
    return fail("calendar mode needs 87 hours' notice, so the earliest start is {}; sooner, {}",
                format_time(now + kLeastNotice), kOtherWays);
  }
  if (query.from > now + kMostNotice) {
    return fail("calendar mode looks 60 days ahead; ask again after {}",
                format_time(query.from - kMostNotice));
  }
  if (query.to - query.from > kLongestBooking) {
    return fail("calendar mode books at most 90 days; end by {}",
                format_time(query.from + kLongestBooking));
  }
  return {};
}

Json advice_body(const OfferQuery& query, const std::string& machine_type, Time latest_start) {
  const auto length = fmt::format("{}s", std::max(query.to - query.from, kShortestBooking).count());
  Json spec;
  spec["targetResources"]["specificSkuResources"] = {
      {"machineType", machine_type}, {"instanceCount", std::to_string(query.machines)}};
  spec["timeRangeSpec"] = {{"startTimeNotEarlierThan", format_time(query.from)},
                           {"startTimeNotLaterThan", format_time(latest_start)},
                           {"minDuration", length},
                           {"maxDuration", length}};
  return {{"futureResourcesSpecs", {{"window", spec}}}};
}

void add_offers(const Context& context, const Json& advice, const std::string& machine_type,
                int machines, std::vector<Offer>& to) {
  const auto from = time_at(advice, "startTime");
  const auto end = time_at(advice, "endTime");
  if (!from || !end) return;
  for (const auto& zone : context.source.zones) {
    const auto location = "zones/" + zone;
    if (text_at(advice, "location") != location &&
        text_at(advice, "otherLocations", location, "status") != "RECOMMENDED") {
      continue;
    }
    to.push_back({.id = fmt::format("{}/{}/{}/{}/{}", zone, machine_type, machines, to_epoch(*from),
                                    to_epoch(*end)),
                  .zone = zone,
                  .machines = machines,
                  .from = *from,
                  .to = *end,
                  .price = cost_of(context.source.price, machines, *end - *from),
                  .price_is_estimate = true,
                  .cancelling = "The whole time is billed, used or not. Google cancels a booking "
                                "only if it starts in over 30 days, or within 24 hours of approval "
                                "if it starts in 4 days or more."});
  }
}

CloudResult<std::vector<Offer>> ask_for_offers(const Context& context, const OfferQuery& query,
                                               const std::string& machine_type, Time latest_start) {
  std::vector<Offer> offers;
  std::set<std::string> asked;
  for (const auto& zone : context.source.zones) {
    const auto region = region_of(zone);
    if (!asked.insert(region).second) continue;
    const auto reply = context.api.post(fmt::format("regions/{}/advice/calendarMode", region),
                                        advice_body(query, machine_type, latest_start));
    if (!reply) return tl::unexpected(reply.error());
    for (const auto& advice : json_at(*reply, "recommendations")) {
      add_offers(context, json_at(advice, "recommendationsPerSpec", "window"), machine_type,
                 query.machines, offers);
    }
  }
  return offers;
}

CloudResult<> await_booking(const Context& context, const std::string& operation) {
  // Each wait returns after two minutes at most, and may return sooner.
  for (int waits = 0; waits < 5; ++waits) {
    const auto reply = context.api.post(operation + "/wait", {});
    if (!reply || text_at(*reply, "status") != "DONE") continue;
    if (const auto error = error_in(json_at(*reply, "error"))) return tl::unexpected(*error);
    return {};
  }
  return cloud_error(CloudError::Kind::kUnknown, "Google has not finished with the request");
}

}  // namespace

bool can_be_booked(const std::string& machine_type) {
  return machine_type.starts_with("a4") ||
         (machine_type.starts_with("a3-") && machine_type.find("-8g") != std::string::npos);
}

CloudResult<std::vector<Offer>> find_offers(const Context& context, const OfferQuery& query) {
  const auto site = read_site_template(context);
  if (!site) return tl::unexpected(site.error());
  const auto type = text_at(*site, "machineType");
  const auto now = context.api.now();
  if (const auto allowed = check_calendar_rules(query, type, now); !allowed) {
    return cloud_error(CloudError::Kind::kPermanent, allowed.error());
  }
  auto offers = ask_for_offers(context, query, type, query.from);
  if (!offers || !offers->empty()) return offers;

  auto later = ask_for_offers(context, query, type, now + kMostNotice);
  if (!later) return later;
  const auto other = later->empty()
                         ? "nor later; try fewer machines or other zones"
                         : fmt::format("the first start is {} in {}",
                                       format_time(later->front().from), later->front().zone);
  return cloud_error(CloudError::Kind::kNoCapacity,
                     fmt::format("Google cannot book {} x {} from {}; {}", query.machines, type,
                                 format_time(query.from), other));
}

CloudResult<std::string> book_offer(const Context& context, const Offer& offer,
                                    const OrderKey& key) {
  const auto parts = split(offer.id, '/');
  const auto number = [&](std::size_t at) { return parse_count(parts[at]).value_or(0); };
  if (parts.size() != 5 || !contains(context.source.zones, parts[0]) || number(2) == 0 ||
      number(3) >= number(4)) {
    return cloud_error(CloudError::Kind::kPermanent,
                       fmt::format("'{}' is not an offer of this source", one_line(offer.id)));
  }
  const std::string zone(parts[0]);
  const auto name = context.names.of(key);
  const Json body = {
      {"name", name},
      {"description", context.names.description()},
      {"reservationName", name},
      {"reservationMode", "CALENDAR"},
      {"planningStatus", "SUBMITTED"},
      {"deploymentType", "DENSE"},
      {"autoDeleteAutoCreatedReservations", true},
      {"specificReservationRequired", true},
      {"shareSettings", {{"shareType", "LOCAL"}}},
      {"specificSkuProperties",
       {{"totalCount", parts[2]}, {"instanceProperties", {{"machineType", parts[1]}}}}},
      {"timeWindow",
       {{"startTime", format_time(from_epoch(number(3)))},
        {"endTime", format_time(from_epoch(number(4)))}}}};
  const auto booked =
      context.api
          .create(zone_path(zone, "futureReservations"), body,
                  context.names.request_id(key, "book"))
          .and_then([&](const std::string& operation) {
            return operation.empty() ? CloudResult<>() : await_booking(context, operation);
          });
  if (booked) return name;
  auto error = booked.error();
  if (error.kind == CloudError::Kind::kUnknown) {
    error.message +=
        fmt::format("; look for the future reservation {} in {} before booking again", name, zone);
  }
  return tl::unexpected(error);
}

}  // namespace capacity::gce
