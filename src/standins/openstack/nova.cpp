#include "standins/openstack/nova.h"

#include <algorithm>
#include <array>

#include "capacity/text.h"
#include "standins/shared/keys.h"

// The API's side of the servers.
namespace capacity::standins::openstack {
namespace {

Json describe(const std::string& id, const Server& server, Time now) {
  Json json = {{"id", id},
               {"name", server.name},
               {"status", server.status},
               {"OS-EXT-STS:task_state", server.task.empty() ? Json() : Json(server.task)},
               {"locked", server.locked},
               {"metadata", server.metadata},
               {"created", format_time(server.created)},
               {"updated", format_time(server.updated)},
               {"addresses", Json::object()}};
  if (!server.address.empty()) {
    json["addresses"]["private"].push_back(
        {{"addr", server.address}, {"version", 4}, {"OS-EXT-IPS:type", "fixed"}});
  }
  // As in Nova itself, the fault is recorded after the status.
  if (server.status == "ERROR" && now > server.updated + 1s) {
    json["fault"] = {{"code", 500}, {"message", server.fault}};
  }
  return json;
}

void check_create_body(const Json& server) {
  constexpr std::array kKnown = {"name",      "flavorRef",         "imageRef",
                                 "networks",  "min_count",         "max_count",
                                 "metadata",  "security_groups",   "key_name",
                                 "user_data", "availability_zone", "block_device_mapping_v2"};
  for (const auto& entry : server.items()) {
    if (contains(kKnown, entry.key())) continue;
    throw Refusal{400,
                  "Additional properties are not allowed ('" + entry.key() + "' was unexpected)"};
  }
  if (!server.contains("networks")) throw Refusal{400, "'networks' is a required property"};
  if (server.contains("imageRef") == server.contains("block_device_mapping_v2")) {
    throw Refusal{400, "Give either imageRef or a block device mapping."};
  }
  if (server.value("min_count", 1) != server.value("max_count", 1)) {
    throw Refusal{400, "This stand-in creates all or nothing."};
  }
}

}  // namespace

Server& Nova::existing(const std::string& id) {
  const auto found = servers_.find(id);
  if (found == servers_.end()) throw Refusal{404, "Instance " + id + " could not be found."};
  return found->second;
}

std::string Nova::add_server(Server server) {
  auto id = fmt::format("{}-{}-{}-{}-{}", random_hex(8), random_hex(4), random_hex(4),
                        random_hex(4), random_hex(12));
  server.created = server.updated = world_.now();
  servers_[id] = std::move(server);
  return id;
}

Json Nova::list(const Fields& query) const {
  const auto asked = static_cast<std::size_t>(parse_count(field(query, "limit")).value_or(1000));
  const auto size = std::min({asked, world_.page_size, std::size_t{1000}});
  const auto pattern = field(query, "name");
  const auto marker = field(query, "marker");
  auto page = Json::array();
  for (auto at = servers_.upper_bound(marker); at != servers_.end() && page.size() < size; ++at) {
    const auto& [id, server] = *at;
    const bool named = pattern.starts_with('^') ? server.name.starts_with(pattern.substr(1))
                                                : server.name.find(pattern) != std::string::npos;
    if (named && server.created + world_.lag <= world_.now())
      page.push_back(describe(id, server, world_.now()));
  }
  Json reply = {{"servers", page}};
  if (page.size() == size)
    reply["servers_links"].push_back({{"rel", "next"}, {"href", world_.url}});
  return reply;
}

Json Nova::show(const std::string& id) {
  return {{"server", describe(id, existing(id), world_.now())}};
}

Json Nova::show_action(const std::string& id, const std::string& request) {
  const auto& actions = existing(id).actions;
  if (!actions.contains(request)) throw Refusal{404, "Action " + request + " not found"};
  return {{"instanceAction", actions.at(request)}};
}

Json Nova::flavor(const std::string& id) const {
  if (!flavors_.contains(id)) throw Refusal{404, "Flavor " + id + " could not be found."};
  return {{"flavor", flavors_.at(id)}};
}

Json Nova::limits() const {
  int instances = -1;
  for (const auto& entry : world_.quotas) instances = std::max(instances, entry.second);
  const Json absolute = {
      {"maxTotalInstances", instances}, {"maxTotalCores", -1}, {"maxTotalRAMSize", -1}};
  return {{"limits", {{"absolute", absolute}}}};
}

// The quota that is set for a source counts every server in the project. For listed ones it is
// counted as by Placement, which leaves out those that are offloaded.
void Nova::check_quota(const std::string& source, int more, bool listed) const {
  const auto used = std::ranges::count_if(servers_, [&](const auto& entry) {
    return !listed || entry.second.status != "SHELVED_OFFLOADED" || !entry.second.task.empty();
  });
  if (used + more <= world_.quota(source)) return;
  throw Refusal{403, fmt::format("Quota exceeded for instances: Requested {}, but already used {} "
                                 "of {} instances",
                                 more, used, world_.quota(source))};
}

Json Nova::create(const Json& server, const std::string& request) {
  check_create_body(server);
  const std::string flavor_id = server.at("flavorRef");
  if (!flavors_.contains(flavor_id))
    throw Refusal{400, "Flavor " + flavor_id + " could not be found."};
  const auto metadata = server.value("metadata", Json::object());
  const auto source = metadata.value("slurm-capacity-source", "");
  if (!pools_.contains(source))
    throw Refusal{400, "This stand-in boots only the sources it was given."};
  const int count = server.value("max_count", 1);
  check_quota(source, count, false);
  std::string first;
  for (int number = count; number >= 1; --number) {
    const auto suffix = count == 1 ? "" : fmt::format("-{}", number);
    first = add_server({.name = server.at("name").get<std::string>() + suffix,
                        .source = source,
                        .pool = &pools_.at(source),
                        .metadata = metadata,
                        .status = "BUILD"});
    begin(servers_.at(first), "scheduling", request);
  }
  return {{"server", {{"id", first}, {"adminPass", random_hex(12)}}}};
}

void Nova::act(const std::string& id, const Json& body, const std::string& request) {
  struct Verb {
    std::vector<std::string> from;
    std::string task;
  };
  static const std::map<std::string, Verb> kVerbs = {
      {"os-start", {{"SHUTOFF"}, "powering-on"}},
      {"os-stop", {{"ACTIVE", "ERROR"}, "powering-off"}},
      {"shelve", {{"ACTIVE", "SHUTOFF"}, "shelving"}},
      {"unshelve", {{"SHELVED", "SHELVED_OFFLOADED"}, "unshelving"}}};
  auto& server = existing(id);
  const auto verb =
      body.is_object() && body.size() == 1 ? kVerbs.find(body.begin().key()) : kVerbs.end();
  if (verb == kVerbs.end() || !body.front().is_null())
    throw Refusal{400, "There is no such action"};
  if (server.locked) throw Refusal{409, "Instance " + id + " is locked"};
  if (!server.task.empty() || !contains(verb->second.from, server.status)) {
    throw Refusal{409, fmt::format("Cannot '{}' instance {} while it is in {}", verb->first, id,
                                   server.task.empty() ? "vm_state " + lower(server.status)
                                                       : "task_state " + server.task)};
  }
  if (verb->first == "unshelve") check_quota(server.source, 1, true);
  begin(server, verb->second.task, request);
}

void Nova::remove(const std::string& id, const std::string& request) {
  auto& server = existing(id);
  if (server.locked) throw Refusal{409, "Instance " + id + " is locked"};
  power_off(server, server.status);
  begin(server, "deleting", request);
}

}  // namespace capacity::standins::openstack
