#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "providers/openstack/nova.h"

// What both kinds of source know about a server, and note about an order.
namespace capacity::openstack {

struct Server {
  std::string id;
  std::string status = "DELETED";
  std::string task;  // empty when idle; the status keeps its old value while one runs
  bool locked = false;
  std::vector<std::string> addresses;
  std::string fault;
  std::optional<Time> created;
  bool never_ran = false;

  bool exists() const { return status != "DELETED" && status != "SOFT_DELETED"; }
  bool running() const { return status == "ACTIVE" && task.empty(); }
  bool shelved() const { return status.starts_with("SHELVED"); }
};

Server server_of(const Json& json);
CloudResult<Server> read_server(Nova& nova, const std::string& id);
CloudMachine machine_of(const Server& server);

// The last thing that we asked of a server.
struct Asked {
  std::string verb;
  std::string request;  // its id in Nova's action log; empty if the reply was lost
  Time at;

  bool operator==(const Asked&) const = default;
  // Nova accepts a call that then fails, which must not be repeated in every round.
  bool due(const std::string& next, Time now) const { return verb != next || now >= at + 60s; }
};

enum class Stage {
  kNew,
  kAnnounced,  // its servers are claimed, or may be created from now on
  kSent,
  kListed,  // all that were created have been seen
  kGranted,
};

// OrderSpec::progress, as it is stored in the ledger.
struct Notes {
  int version = 1;
  Stage stage = Stage::kNew;
  std::map<std::string, Asked> servers;  // by id
  std::optional<Time> waiting_since;     // for servers that may exist and are not listed yet

  bool operator==(const Notes&) const = default;
};

Notes read_notes(const OrderSpec& order);
bool is_unwanted(const OrderSpec& order, const std::string& id);
// Set once an order has taken so long that Nova must have lost it.
std::optional<CloudError> stuck(const OrderSpec& order, Time now);

// What was done for an order in one round.
struct Deeds {
  std::vector<std::string> changes;
  std::optional<CloudError> error;
};

// Calls `act` for each order, releases first, with its notes to change.
std::vector<Step> take_steps(const std::vector<OrderSpec>& orders, std::map<OrderKey, Notes> notes,
                             const std::function<Deeds(const OrderSpec&, Notes&)>& act);

}  // namespace capacity::openstack
