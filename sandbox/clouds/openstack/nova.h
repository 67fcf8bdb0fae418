#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "sandbox/clouds/shared/service.h"

namespace capacity::standins::openstack {

using Json = nlohmann::json;

// Thrown to refuse a call.
struct Refusal {
  int status = 400;
  std::string message;
};

struct Server {
  std::string name;
  std::string source;    // empty for a stranger's
  std::string rests_as;  // for one of the site's own: the status in which it is not billed
  const Pool* pool = nullptr;
  Json metadata = Json::object();
  std::string status;
  std::string task;
  std::string request;  // that began the task
  Time created;
  Time updated;
  std::string address;  // while it is on
  std::string fault;
  bool locked = false;
  bool launched = false;           // it has run
  std::vector<std::string> ports;  // made beforehand, and bound to it
  bool leaves_volume = false;
  std::map<std::string, Json> actions;  // by request
};

// One project's servers.
class Nova {
 public:
  explicit Nova(const World& world) : world_(world) {}

  void add_source(const Pool& pool, const Source& source);
  std::vector<Resource> resources() const;
  std::vector<Billed> running() const;
  std::vector<Control> controls();
  void powered_off(const std::string& address);
  void tick();

  Json list(const Fields& query) const;
  Json show(const std::string& id);
  Json show_action(const std::string& id, const std::string& request);
  Json flavor(const std::string& id) const;
  Json limits() const;
  Json create(const Json& body, const std::string& request);
  void act(const std::string& id, const Json& body, const std::string& request);
  void remove(const std::string& id, const std::string& request);

 private:
  Server& existing(const std::string& id);
  std::string add_server(Server server);
  void check_quota(const std::string& source, int more, bool listed) const;
  std::vector<std::string> check_networks(const Json& networks, int count) const;
  void begin(Server& server, const std::string& task, const std::string& request);
  void finish(Server& server);
  bool power_on(Server& server);
  void power_off(Server& server, const std::string& status);

  const World& world_;
  std::map<std::string, Pool> pools_;  // by source
  std::map<std::string, Json> flavors_;
  std::map<std::string, Server> servers_;
  std::vector<std::string> volumes_left_;  // the source of each that outlived its server
  bool unified_limits_ = false;
  bool builds_fail_ = false;  // on every host that is tried
  std::int64_t networks_ = 1;
  std::int64_t port_quota_ = World::kPlenty;
};

}  // namespace capacity::standins::openstack
