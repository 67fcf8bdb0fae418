#include <algorithm>

#include "capacity/text.h"
#include "sandbox/clouds/gce/project.h"

namespace capacity::standins::gce {
namespace {

// Parts "RESERVATION/reservationBlocks/BLOCK". The block is empty if there is none.
std::pair<std::string, std::string> without_block(const std::string& name) {
  constexpr std::string_view kBlocks = "/reservationBlocks/";
  const auto at = name.find(kBlocks);
  return {name.substr(0, at), at == std::string::npos ? "" : name.substr(at + kBlocks.size())};
}

// `name` is bare, or projects/OWNER/reservations/NAME.
std::string reservation_key(const Project& project, const std::string& zone,
                            const std::string& name) {
  const auto parts = split(name, '/');
  if (parts.size() != 1 && parts.size() != 4) invalid("reservationAffinity.values", name);
  return fmt::format("projects/{}/zones/{}/reservations/{}",
                     parts.size() == 4 ? parts[1] : project.id, zone, parts.back());
}

Reservation& make_reservation(Project& project, const std::string& zone, const std::string& name,
                              const std::string& machine_type, std::optional<Time> ends) {
  Json json = {{"status", "READY"}, {"specificReservationRequired", true}};
  json["specificReservation"]["instanceProperties"]["machineType"] = machine_type;
  if (ends) json["deleteAtTime"] = timestamp(*ends);
  // Here only those of calendar mode have an end.
  if (ends) json["deploymentType"] = "DENSE";
  const auto key = reservation_key(project, zone, name);
  auto& reservation = project.reservations[key];
  reservation = {new_resource(project, in_zone(zone, "reservations", name), json, ""), "", ends};
  reservation.json["selfLink"] = "https://www.googleapis.com/compute/v1/" + key;
  return reservation;
}

// Fewer than its size while hosts are being delivered or repaired.
std::int64_t assured_of(const Project& project, const Reservation& reservation) {
  return parse_count(text(reservation.json, "/specificReservation/assuredCount"))
      .value_or(size_of(project, reservation));
}

std::int64_t use_of(const Project& project, const std::string& key, const std::string& block = {}) {
  return std::ranges::count_if(project.instances, [&](const auto& entry) {
    return entry.second.reservation == key && entry.second.powered &&
           (block.empty() || entry.second.block == block);
  });
}

std::string key_in(const Call& call) {
  return fmt::format("projects/{}/zones/{}/reservations/{}", call.names.at(0), call.zone(),
                     call.name());
}

bool matches(const Json& reservation, const Json& properties) {
  const bool dense = text(reservation, "/deploymentType") == "DENSE";
  std::set<std::string> own;
  for (const auto& policy : member(reservation, "/resourcePolicies")) {
    const auto url = policy.get<std::string>();
    own.insert(url.substr(url.rfind('/') + 1));
  }
  std::set<std::string> asked;
  for (const auto& policy : member(properties, "/resourcePolicies")) {
    asked.insert(policy.get<std::string>());
  }
  return text(reservation, "/specificReservation/instanceProperties/machineType") ==
             text(properties, "/machineType") &&
         dense == (text(properties, "/scheduling/provisioningModel") == "RESERVATION_BOUND") &&
         (own == asked || (dense && own.empty()));
}

void check_booking(const Project& project, const std::string& machine_type, std::int64_t count,
                   Time start, Seconds length) {
  if (!machine_type.starts_with("a4-") &&
      !(machine_type.starts_with("a3-") && machine_type.ends_with("-8g"))) {
    invalid("machineType", machine_type + " is not supported in calendar mode.");
  }
  if (count < 1 || count > 80) invalid("count", "Must be from 1 to 80.");
  if (start < project.world.now() + 87h) invalid("startTime", "Must be 87 hours or more ahead.");
  if (length < kDay || length > 90 * kDay) invalid("duration", "Must be from 1 to 90 days.");
}

// The zone in this region of a calendar source that has these machines.
std::optional<std::string> bookable_zone(const Project& project, const std::string& region,
                                         std::int64_t count) {
  for (const auto& [name, pool] : project.pools) {
    for (const auto& source : pool.sources) {
      if (source.name != name || source.kind != "calendar") continue;
      for (const auto& zone : source.zones) {
        if (zone.starts_with(region) && !project.empty_zones.contains(zone) &&
            count <= project.world.stock(name)) {
          return zone;
        }
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::int64_t size_of(const Project& project, const Reservation& reservation) {
  const auto& source = reservation.stock_of;
  if (source.empty()) return int64(reservation.json, "/specificReservation/count");
  return project.world.stocks.contains(source) ? project.world.stock(source)
                                               : project.pools.at(source).max_machines;
}

void add_reservation(Project& project, const Source& source, const std::string& machine_type) {
  const auto ends =
      source.kind == "calendar" ? std::optional(project.world.now() + 30 * kDay) : std::nullopt;
  const auto [name, block] = without_block(source.settings.get("reservation"));
  for (const auto& zone : source.zones) {
    auto& reservation = make_reservation(project, zone, name, machine_type, ends);
    reservation.stock_of = source.name;
    if (block.empty()) continue;
    reservation.json["deploymentType"] = "DENSE";
    reservation.blocks[block] = project.pools.at(source.name).max_machines;
  }
}

Json get_reservation(Project& project, const Call& call) {
  const auto key = key_in(call);
  const auto& reservation = existing(project, project.reservations, key);
  auto json = reservation.json;
  json["specificReservation"]["count"] = std::to_string(size_of(project, reservation));
  json["specificReservation"]["inUseCount"] = std::to_string(use_of(project, key));
  json["specificReservation"]["assuredCount"] = std::to_string(assured_of(project, reservation));
  return json;
}

Json get_block(Project& project, const Call& call) {
  const auto key = key_in(call);
  const auto& name = call.names.at(3);
  const auto size = existing(project, existing(project, project.reservations, key).blocks, name);
  return {{"resource",
           {{"name", name},
            {"status", "READY"},
            {"count", size},
            {"inUseCount", use_of(project, key, name)}}}};
}

Claim claim_reservation(Project& project, const Json& properties, const std::string& zone,
                        int count) {
  const auto& affinity = member(properties, "/reservationAffinity");
  if (text(affinity, "/consumeReservationType") != "SPECIFIC_RESERVATION") return {};
  if (text(affinity, "/key") != "compute.googleapis.com/reservation-name") {
    invalid("reservationAffinity.key", "Must be compute.googleapis.com/reservation-name.");
  }
  const auto [name, block] = without_block(text(affinity, "/values/0"));
  const auto key = reservation_key(project, zone, name);
  const auto& reservation = existing(project, project.reservations, key);
  if (!matches(reservation.json, properties)) {
    invalid("reservationAffinity", "The VM's properties do not match reservation " + name);
  }
  if (text(reservation.json, "/status") != "READY" ||
      use_of(project, key) + count > assured_of(project, reservation) ||
      (!block.empty() &&
       use_of(project, key, block) + count > existing(project, reservation.blocks, block))) {
    invalid("reservationAffinity", fmt::format("Specified reservations [{}] do not have available "
                                               "resources for the request.",
                                               name));
  }
  return {key, block};
}

Json advise(Project& project, const Call& call) {
  auto answers = Json::object();
  for (const auto& entry : member(call.body, "/futureResourcesSpecs").items()) {
    const auto& spec = entry.value();
    const auto& sku = member(spec, "/targetResources/specificSkuResources");
    const auto length = parse_duration(text(spec, "/timeRangeSpec/minDuration"));
    if (!length) invalid("minDuration", "Must be a duration such as 86400s.");
    const auto earliest = moment(spec, "/timeRangeSpec/startTimeNotEarlierThan");
    const auto count = int64(sku, "/instanceCount");
    check_booking(project, text(sku, "/machineType"), count, earliest, *length);
    const auto start = std::max(earliest, project.first_bookable);
    const auto zone = bookable_zone(project, call.names.at(1), count);
    auto& answer = answers[entry.key()] = {{"recommendationType", "FUTURE_RESERVATION"}};
    if (!zone || start > moment(spec, "/timeRangeSpec/startTimeNotLaterThan")) continue;
    answer.update({{"location", "zones/" + *zone},
                   {"startTime", timestamp(start)},
                   {"endTime", timestamp(start + *length)}});
  }
  return {{"recommendations", Json::array({{{"recommendationsPerSpec", answers}}})}};
}

Json insert_booking(Project& project, const Call& call) {
  const auto path = in_zone(call.zone(), "futureReservations", text(call.body, "/name"));
  project.require("compute.reservations.create");
  check_new(project.bookings, path);
  check_name(text(call.body, "/reservationName"));
  if (text(call.body, "/reservationMode") != "CALENDAR" ||
      text(call.body, "/planningStatus") != "SUBMITTED" ||
      member(call.body, "/specificReservationRequired") != true ||
      member(call.body, "/autoDeleteAutoCreatedReservations") != true) {
    invalid("resource", "A calendar request must be submitted, specific and deleted at its end.");
  }
  const auto start = moment(call.body, "/timeWindow/startTime");
  const auto count = int64(call.body, "/specificSkuProperties/totalCount");
  check_booking(project, text(call.body, "/specificSkuProperties/instanceProperties/machineType"),
                count, start, moment(call.body, "/timeWindow/endTime") - start);
  return start_operation(project, call, "insert", path, [&project, call, path, start, count] {
    if (!bookable_zone(project, call.zone(), count) || start < project.first_bookable) {
      throw Failure{Json::array(
          {error_entry("ZONE_RESOURCE_POOL_EXHAUSTED", "There is no capacity for these dates.")})};
    }
    const auto description = text(call.body, "/description");
    auto& booking = project.bookings[path];
    booking =
        new_resource(project, path, call.body, description.substr(description.rfind('=') + 1));
    booking.json["status"]["procurementStatus"] = "APPROVED";
  });
}

void follow_bookings(Project& project) {
  const auto now = project.world.now();
  for (auto& [path, booking] : project.bookings) {
    auto& status = booking.json["status"]["procurementStatus"];
    if (status != "APPROVED" || moment(booking.json, "/timeWindow/startTime") > now) continue;
    status = "FULFILLED";
    const auto& sku = booking.json["specificSkuProperties"];
    make_reservation(project, zone_of(path), booking.json["reservationName"],
                     text(sku, "/instanceProperties/machineType"),
                     moment(booking.json, "/timeWindow/endTime"))
        .json["specificReservation"]["count"] = sku["totalCount"];
  }
  std::erase_if(project.reservations,
                [&](const auto& entry) { return entry.second.ends && *entry.second.ends <= now; });
}

}  // namespace capacity::standins::gce
