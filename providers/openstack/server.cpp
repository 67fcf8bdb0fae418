#include "providers/openstack/server.h"

#include <array>

#include "providers/shared/release_error.h"

namespace capacity::openstack {

NLOHMANN_JSON_SERIALIZE_ENUM(Stage, {{Stage::kNew, "new"},
                                     {Stage::kAnnounced, "announced"},
                                     {Stage::kSent, "sent"},
                                     {Stage::kListed, "listed"},
                                     {Stage::kGranted, "granted"}})
CAPACITY_JSON(Asked, verb, request, at)
CAPACITY_JSON(Notes, version, stage, servers, waiting_since)

Server server_of(const Json& json) {
  Server server{.id = text_at(json, "id"),
                .status = text_at(json, "status"),
                .task = text_at(json, "OS-EXT-STS:task_state"),
                .locked = json_at(json, "locked") == true,
                .fault = one_line(text_at(json, "fault", "message")),
                .created = time_at(json, "created")};
  constexpr const char* kLaunched = "OS-SRV-USG:launched_at";
  server.never_ran = json.contains(kLaunched) && json_at(json, kLaunched).is_null();
  std::multimap<int, std::string> ranked;  // fixed before floating, then IPv4 before IPv6
  for (const auto& network : json_at(json, "addresses")) {
    for (const auto& address : network) {
      ranked.emplace((text_at(address, "OS-EXT-IPS:type") == "floating" ? 2 : 0) +
                         (count_at(address, "version") == 6 ? 1 : 0),
                     text_at(address, "addr"));
    }
  }
  for (const auto& entry : ranked) server.addresses.push_back(entry.second);
  return server;
}

CloudResult<Server> read_server(Nova& nova, const std::string& id) {
  return nova.find("/servers/" + id).map([&](const std::optional<Json>& reply) {
    return reply ? server_of(json_at(*reply, "server")) : Server{.id = id};
  });
}

CloudMachine machine_of(const Server& server) {
  constexpr std::array kDown = {"SHUTOFF", "ERROR", "PAUSED", "SUSPENDED"};
  const bool ending = contains(kDown, server.status) || server.shelved() ||
                      server.task == "deleting" || server.task == "powering-off" ||
                      server.task.starts_with("shelving");
  // Clouds differ in what they charge for, but not in these.
  const bool free =
      server.status == "SHELVED_OFFLOADED" || (server.status == "ERROR" && server.never_ran);
  return {.name = server.id,
          .state = !server.exists() ? CloudMachine::State::kGone
                   : ending         ? CloudMachine::State::kEnding
                                    : CloudMachine::State::kUp,
          .addresses = server.addresses,
          .billed = !free};
}

Notes read_notes(const OrderSpec& order) {
  const auto json = json_or_null(order.progress);
  return json.is_object() ? json.get<Notes>() : Notes{};
}

bool is_unwanted(const OrderSpec& order, const std::string& id) {
  return order.goal == OrderSpec::Goal::kGone || contains(order.unwanted, id);
}

std::optional<CloudError> stuck(const OrderSpec& order, Time now) {
  if (now < order.created + 2h) return std::nullopt;
  return CloudError{CloudError::Kind::kPermanent, "Nova has not started the servers in 2 hours"};
}

std::vector<Step> take_steps(const std::vector<OrderSpec>& orders, std::map<OrderKey, Notes> notes,
                             const std::function<Deeds(const OrderSpec&, Notes&)>& act) {
  std::vector<Step> steps;
  for (const auto goal : {OrderSpec::Goal::kGone, OrderSpec::Goal::kUp}) {
    for (const auto& order : orders) {
      if (order.goal != goal || !notes.contains(order.key)) continue;
      auto& own = notes[order.key];
      auto [changes, error] = act(order, own);
      if (error && (goal == OrderSpec::Goal::kGone || own.stage == Stage::kGranted)) {
        error = release_error(*error);
      }
      if (!error && changes.empty() && own == read_notes(order)) continue;
      steps.push_back({order.key, dump_json(own), join(changes, ", "), error});
      if (error && error->kind == CloudError::Kind::kThrottled) return steps;
    }
  }
  return steps;
}

}  // namespace capacity::openstack
