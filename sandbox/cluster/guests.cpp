#include "sandbox/cluster/guests.h"

#include <array>
#include <mutex>
#include <thread>

#include "base/json.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "providers/kinds.h"

namespace capacity::sandbox {
namespace {

// The host knows a guest's pool as POOL@DIR.
constexpr char kGuestMark = '@';

Result<std::string> ask_sandbox(const std::string& dir, const Request& request) {
  return find_home(dir).and_then([&](const Home& home) { return send_request(home, request); });
}

void check_guest(const Config& host, const Config& guest) {
  if (guest.install_id == host.install_id) {
    throw std::runtime_error("--clouds-of: each sandbox needs an install_id of its own");
  }
  for (const auto& [name, cloud] : guest.clouds) {
    if (host.clouds.contains(name) && host.clouds.at(name).kind == cloud.kind) continue;
    throw std::runtime_error(
        fmt::format("--clouds-of: that sandbox has no [cloud.{}] of kind {}", name, cloud.kind));
  }
  for (const auto& pool : guest.pools) {
    for (const auto& source : pool.sources) {
      if (find_source(host, source.name) == nullptr) continue;
      throw std::runtime_error(fmt::format(
          "--clouds-of: both sandboxes have a source named {}; rename one", source.name));
    }
  }
}

std::string admit_guest(const Parts& parts, const Request& request) {
  const auto guest = must(parse_config(request.words.at(0), "the config", cloud_kinds()));
  check_guest(parts.setup.config, guest);
  for (auto pool : guest.pools) {
    pool.name += kGuestMark + request.subject;
    for (const auto& source : pool.sources) parts.clouds.at(source.cloud)->add_source(pool, source);
  }
  auto connections = Json::object();
  for (const auto& [name, settings] : connections_of(parts.clouds)) {
    for (const auto& entry : settings.values)
      connections[name][entry.first] = settings.get(entry.first);
  }
  return dump_json(connections);
}

std::optional<std::string> perform_as_guest(const Parts& parts, const Home& host,
                                            const Request& request) {
  constexpr std::array kForClouds = {"stock", "billable", "resources",  "calls",
                                     "fault", "control",  "admit-guest"};
  if (contains(kForClouds, request.verb)) {
    throw std::runtime_error(fmt::format(
        "this sandbox shares the clouds of {}; give that directory", host.dir.string()));
  }
  if (request.verb == "boot-for-host") {
    const auto* pool = find_pool(parts.setup.config, request.subject);
    return pool == nullptr ? "" : parts.machines.hardware().boot(*pool);
  }
  if (request.verb == "halt-for-host") {
    parts.machines.halt(request.subject);
    return "";
  }
  // The host's stand-in may be waiting for this thread.
  if (request.verb == "poweroff") {
    std::thread([host, address = request.subject] {
      static_cast<void>(send_request(host, {.verb = "guest-powered-off", .subject = address}));
    }).detach();
  }
  return std::nullopt;
}

}  // namespace

standins::Hardware with_guests(const standins::Hardware& own) {
  struct Guests {
    std::mutex mutex;
    std::map<std::string, std::string> dirs;  // by machine address
  };
  const auto guests = std::make_shared<Guests>();
  const auto boot = [own, guests](const Pool& pool) {
    const auto mark = pool.name.find(kGuestMark);
    if (mark == std::string::npos) return own.boot(pool);
    const auto dir = pool.name.substr(mark + 1);
    auto address = ask_sandbox(dir, {.verb = "boot-for-host", .subject = pool.name.substr(0, mark)})
                       .value_or("");
    const std::lock_guard lock(guests->mutex);
    guests->dirs[address] = dir;
    return address;
  };
  const auto halt = [own, guests](const std::string& address) {
    const std::lock_guard lock(guests->mutex);
    const auto guest = guests->dirs.extract(address);
    if (!guest) return own.halt(address);
    // A guest that has gone down has no machine left to halt.
    static_cast<void>(ask_sandbox(guest.mapped(), {.verb = "halt-for-host", .subject = address}));
  };
  return {boot, halt};
}

Connections join_host(const Setup& setup, const std::string& config_text) {
  const auto reply = Json::parse(must(
      send_request(setup.host.value_or(Home{}),
                   {.verb = "admit-guest", .subject = setup.home.root, .words = {config_text}})));
  Connections connections;
  for (const auto& cloud : reply.items()) {
    for (const auto& key : cloud.value().items()) {
      connections[cloud.key()].values[key.key()] = key.value().get<std::string>();
    }
  }
  return connections;
}

std::optional<std::string> perform_guest_verb(const Parts& parts, const Request& request) {
  if (parts.setup.host) return perform_as_guest(parts, *parts.setup.host, request);
  if (request.verb == "admit-guest") return admit_guest(parts, request);
  if (request.verb != "guest-powered-off") return std::nullopt;
  for (const auto& [name, cloud] : parts.clouds) cloud->powered_off(request.subject);
  return "";
}

}  // namespace capacity::sandbox
