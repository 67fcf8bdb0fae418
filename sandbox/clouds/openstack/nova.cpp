#include "sandbox/clouds/openstack/nova.h"

#include <algorithm>
#include <array>

#include "capacity/text.h"
#include "sandbox/clouds/shared/keys.h"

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
               {"OS-SRV-USG:launched_at", nullptr},
               {"addresses", Json::object()}};
  if (server.launched) json["OS-SRV-USG:launched_at"] = format_time(server.created);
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

// Nova's schema check quotes the whole of the value that holds the mistake.
void allow_only(const std::string& name, const Json& object,
                std::initializer_list<const char*> members) {
  for (const auto& member : object.items()) {
    if (contains(members, member.key())) continue;
    throw Refusal{400, fmt::format("Invalid input for field/attribute {}. Value: {}. Additional "
                                   "properties are not allowed ('{}' was unexpected)",
                                   name, object.dump(), member.key())};
  }
}

Json volumes_of(const Json& server) {
  return server.value("block_device_mapping_v2", Json::array());
}

void check_create_body(const Json& body) {
  for (const auto& member : body.items()) {
    if (contains(std::array{"server", "os:scheduler_hints"}, member.key())) continue;
    throw Refusal{400,
                  "Additional properties are not allowed ('" + member.key() + "' was unexpected)"};
  }
  const auto& server = body.at("server");
  allow_only("server", server,
             {"name", "flavorRef", "imageRef", "networks", "min_count", "max_count", "metadata",
              "security_groups", "key_name", "user_data", "availability_zone", "config_drive",
              "description", "tags", "block_device_mapping_v2"});
  if (!server.contains("networks")) throw Refusal{400, "'networks' is a required property"};
  int boot_disks = server.contains("imageRef") ? 1 : 0;
  for (const auto& volume : volumes_of(server)) {
    allow_only("0", volume,
               {"boot_index", "uuid", "source_type", "destination_type", "volume_size",
                "volume_type", "delete_on_termination", "disk_bus", "device_type", "tag"});
    if (volume.at("source_type") != "blank" && !volume.contains("uuid")) {
      throw Refusal{400, "Block Device Mapping is Invalid: Missing device UUID."};
    }
    boot_disks += volume.value("boot_index", Json()) == 0 ? 1 : 0;
  }
  if (boot_disks != 1) {
    throw Refusal{400,
                  "Block Device Mapping is Invalid: Boot sequence for the instance and image/block "
                  "device mapping combination is not valid."};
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
  if (unified_limits_) {
    throw Refusal{403, fmt::format("Project research is over a limit for [Resource servers is over "
                                   "limit of {} due to current usage {} and delta {}]",
                                   world_.quota(source), used, more)};
  }
  throw Refusal{403, fmt::format("Quota exceeded for instances: Requested {}, but already used {} "
                                 "of {} instances",
                                 more, used, world_.quota(source))};
}

// Returns the ports that they name.
std::vector<std::string> Nova::check_networks(const Json& networks, int count) const {
  if (networks == "auto" && networks_ > 1) {
    throw Refusal{409, "Multiple possible networks found, use a Network ID to be more specific."};
  }
  std::vector<std::string> ports;
  for (const auto& network : networks) {
    if (network.contains("port")) ports.push_back(network.at("port").get<std::string>());
  }
  if (!ports.empty() && count > 1) {
    throw Refusal{
        400,
        "Failed to launch instances: Unable to launch multiple instances with a single "
        "configured port ID. Please launch your instance one by one with different ports."};
  }
  for (const auto& [id, server] : servers_) {
    for (const auto& port : server.ports) {
      if (contains(ports, port)) throw Refusal{409, "Port " + port + " is still in use."};
    }
  }
  const auto used = std::ssize(servers_);
  if (used > port_quota_) {
    throw Refusal{403, fmt::format("The number of defined ports: {} is over the limit: {}", used,
                                   port_quota_)};
  }
  if (used + count > port_quota_) throw Refusal{403, "Maximum number of ports exceeded"};
  return ports;
}

Json Nova::create(const Json& body, const std::string& request) {
  check_create_body(body);
  const auto& server = body.at("server");
  const std::string flavor_id = server.at("flavorRef");
  if (!flavors_.contains(flavor_id))
    throw Refusal{400, "Flavor " + flavor_id + " could not be found."};
  const auto metadata = server.value("metadata", Json::object());
  // A conformance run adds an underscore and more to the name of the source that it tries.
  const auto marked = metadata.value("slurm-capacity-source", "");
  const auto source = pools_.contains(marked) ? marked : marked.substr(0, marked.find('_'));
  if (!pools_.contains(source))
    throw Refusal{400, "This stand-in boots only the sources it was given."};
  const int count = server.value("max_count", 1);
  const auto ports = check_networks(server.at("networks"), count);
  check_quota(source, count, false);
  const auto volumes = volumes_of(server);
  const bool leaves_volume = std::any_of(volumes.begin(), volumes.end(), [](const Json& volume) {
    return volume.at("source_type") != "volume" && !volume.value("delete_on_termination", false);
  });
  std::string first;
  for (int number = count; number >= 1; --number) {
    const auto suffix = count == 1 ? "" : fmt::format("-{}", number);
    first = add_server({.name = server.at("name").get<std::string>() + suffix,
                        .source = source,
                        .pool = &pools_.at(source),
                        .metadata = metadata,
                        .status = "BUILD",
                        .ports = ports,
                        .leaves_volume = leaves_volume});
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
  if (server.leaves_volume) volumes_left_.push_back(server.source);
  begin(server, "deleting", request);
}

}  // namespace capacity::standins::openstack
