#include <algorithm>

#include "capacity/text.h"
#include "sandbox/clouds/openstack/nova.h"

// What happens to servers between calls, and other than through the API.
namespace capacity::standins::openstack {

void Nova::add_source(const Pool& pool, const Source& source) {
  const auto& kept = pools_[source.name] = pool;
  const auto& settings = source.settings;
  if (const auto id = settings.get("flavor"); !id.empty()) {
    flavors_[id] = {{"id", id}, {"name", id}, {"vcpus", pool.cpus}, {"ram", pool.memory_mb}};
  }
  const auto* rest = settings.get("release") == "shelve" ? "SHELVED_OFFLOADED" : "SHUTOFF";
  for (const auto& id : settings.get<std::vector<std::string>>("servers")) {
    servers_[id] = {.name = "node-" + id.substr(0, 8),
                    .source = source.name,
                    .rests_as = rest,
                    .pool = &kept,
                    .status = rest,
                    .created = world_.now() - kDay,
                    .updated = world_.now() - kDay,
                    .launched = true};
  }
}

std::vector<Resource> Nova::resources() const {
  std::vector<Resource> found;
  for (const auto& [id, server] : servers_) {
    if (server.source.empty() || (server.status == server.rests_as && server.task.empty()))
      continue;
    found.push_back({fmt::format("{} server {} {}", server.source, id, server.status)});
  }
  for (const auto& source : volumes_left_) found.push_back({source + " volume"});
  return found;
}

std::vector<Billed> Nova::running() const {
  std::vector<Billed> all;
  for (const auto& [id, server] : servers_) {
    const bool rests = server.status == server.rests_as || server.status == "SHELVED_OFFLOADED";
    if (rests || !server.launched) continue;
    all.push_back({Billed::Kind::kMachine, id, id, server.source, tags_in(server.metadata)});
  }
  return all;
}

void Nova::begin(Server& server, const std::string& task, const std::string& request) {
  server.task = task;
  server.request = request;
  server.updated = world_.now();
  server.actions[request] = {{"message", nullptr}, {"events", Json::array()}};
}

bool Nova::power_on(Server& server) {
  const auto on = std::ranges::count_if(servers_, [&](const auto& entry) {
    return entry.second.source == server.source && !entry.second.address.empty();
  });
  if (on >= world_.stock(server.source)) return false;
  server.address = world_.options.hardware.boot(*server.pool);
  server.status = "ACTIVE";
  server.launched = true;
  return true;
}

void Nova::power_off(Server& server, const std::string& status) {
  if (!server.address.empty()) world_.options.hardware.halt(std::exchange(server.address, {}));
  server.status = status;
}

void Nova::finish(Server& server) {
  const auto task = std::exchange(server.task, {});
  server.updated = world_.now();
  if (task == "powering-off") {
    power_off(server, "SHUTOFF");
  } else if (task == "shelving") {
    power_off(server, "SHELVED");
    server.task = "shelving_offloading";
  } else if (task == "shelving_offloading") {
    server.status = "SHELVED_OFFLOADED";
  } else if (task == "scheduling" && builds_fail_) {
    server.status = "ERROR";
    server.fault = fmt::format(
        "Exceeded maximum number of retries. Exhausted all hosts available for retrying build "
        "failures for instance {}.",
        server.name);
  } else if (power_on(server)) {
    return;
  } else if (task == "scheduling") {
    server.status = "ERROR";
    server.fault = "No valid host was found. ";
  } else {
    // The server shows nothing of it.
    const auto* event = task == "unshelving" ? "schedule_instances" : "compute_start_instance";
    server.actions[server.request] = {
        {"message", "Error"}, {"events", Json::array({{{"event", event}, {"result", "Error"}}})}};
  }
}

// A task takes until the clock's next second.
void Nova::tick() {
  const auto now = world_.now();
  std::erase_if(servers_, [&](const auto& entry) {
    return entry.second.task == "deleting" && entry.second.updated < now;
  });
  for (auto& [id, server] : servers_) {
    if (!server.task.empty() && server.updated < now) finish(server);
  }
}

void Nova::powered_off(const std::string& address) {
  for (auto& [id, server] : servers_) {
    if (server.address != address) continue;
    server.address.clear();
    server.status = "SHUTOFF";
    server.updated = world_.now();
  }
}

std::vector<Control> Nova::controls() {
  using Words = std::vector<std::string>;
  using Said = Result<std::string>;
  // A server is named by its id or its address.
  const auto on_server = [this](const char* usage, auto deed) {
    return Control{usage, [this, deed](const Words& words) -> Said {
                     for (auto& [id, server] : servers_) {
                       if (id != words[0] && server.address != words[0]) continue;
                       deed(std::string(id), server);
                       return "";
                     }
                     return fail("no server has the id or address {}", one_line(words[0]));
                   }};
  };
  const auto turning_on = [](const char* usage, bool& flag) {
    return Control{usage, [on = &flag](const Words&) -> Said {
                     *on = true;
                     return "";
                   }};
  };
  const auto counting = [](const char* usage, std::int64_t& number) {
    return Control{usage, [value = &number](const Words& words) -> Said {
                     const auto count = parse_count(words[0]);
                     if (!count) return fail("'{}' is not a number", one_line(words[0]));
                     *value = *count;
                     return "";
                   }};
  };
  return {
      turning_on("unified-limits", unified_limits_),
      turning_on("fail-builds", builds_fail_),
      counting("networks N", networks_),
      counting("port-quota N", port_quota_),
      {"extra-spec KEY VALUE",
       [this](const Words& words) -> Said {
         for (auto& [id, flavor] : flavors_) flavor["extra_specs"][words[0]] = words[1];
         return "";
       }},
      on_server("vanish ADDRESS",
                [this](const std::string& id, Server& server) {
                  power_off(server, "DELETED");
                  servers_.erase(id);
                }),
      on_server("break ADDRESS",
                [this](const std::string&, Server& server) {
                  power_off(server, "ERROR");
                  server.fault = "The host has failed.";
                }),
      on_server("start SERVER",
                [this](const std::string&, Server& server) {
                  server.updated = world_.now();
                  if (server.address.empty()) power_on(server);
                }),
      on_server("lock SERVER", [](const std::string&, Server& server) { server.locked = true; }),
      on_server("unlock SERVER", [](const std::string&, Server& server) { server.locked = false; }),
      {"stranger SOURCE",
       [this](const Words& words) -> Said {
         if (!pools_.contains(words[0]))
           return fail("this cloud has no source {}", one_line(words[0]));
         auto& server = servers_.at(add_server({.name = "other", .pool = &pools_.at(words[0])}));
         power_on(server);
         return server.address;
       }},
  };
}

}  // namespace capacity::standins::openstack
