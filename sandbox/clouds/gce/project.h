#pragma once

#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sandbox/clouds/shared/service.h"

// One Google Cloud project, as far as Compute Engine shows it.
namespace capacity::standins::gce {

using Json = nlohmann::json;

// Thrown to refuse a call at once.
struct Refusal {
  int status = 400;
  std::string reason;
  std::string message;
};

// Thrown to fail an operation, whose reply is still HTTP 200.
struct Failure {
  Json errors;
};

struct Call {
  std::vector<std::string> names;  // from the path: project, zone and so on
  Fields query;
  Json body;

  const std::string& zone() const { return names.at(1); }
  const std::string& name() const { return names.at(2); }
};

// Resources are keyed by their path within the project: "zones/z/instances/n".
struct Resource {
  std::string source;  // empty for what the site or a stranger made
  Time created;
  Json json;
  bool ready = true;  // not while it is being created or deleted
};

struct Instance : Resource {
  std::string address;
  std::string group;
  std::string reservation;
  std::string block;  // of the reservation, if it asked for one
  std::optional<Time> ends;
  bool powered = true;
};

struct Group : Resource {
  std::string template_path;
};

struct ResizeRequest : Resource {
  std::string group;
  int place = 0;  // in the queue
};

struct Reservation : Resource {
  std::string stock_of;  // the source whose stock is its size, unless it was booked
  std::optional<Time> ends;
  std::map<std::string, int> blocks;  // with their sizes
};

struct Operation : Resource {
  Time due;
  std::function<void()> finish;  // null once it is done
  std::function<void()> undo;
};

struct Project {
  const World& world;
  std::string id;
  std::map<std::string, Pool> pools;  // by source
  std::map<std::string, Json> machine_types;
  std::map<std::string, Resource> templates;
  std::map<std::string, Instance> instances;
  std::map<std::string, Resource> disks;  // those that have outlived their machine
  std::map<std::string, Group> groups;
  std::map<std::string, ResizeRequest> requests;
  std::map<std::string, Reservation> reservations;  // keyed with "projects/OWNER/" first
  std::map<std::string, Resource> bookings;
  std::map<std::string, Resource> policies;
  std::map<std::string, Operation> operations;
  std::vector<std::string> running;  // operations, in order
  int serial = 0;

  std::function<void(const std::string& permission)> require;
  Seconds operation_time{};
  std::string next_failure;  // a code for the next operation to fail with
  // The next bulkInsert tells only that it fell short. Its machines' own operations have this code,
  // and with "" there are none.
  std::optional<std::string> next_machine_failure;
  std::optional<std::int64_t> most_searches;  // filtered lists of operations in a minute
  std::vector<Time> searches;
  bool groups_may_share = false;  // the account of managed groups may use other projects' subnets
  std::set<std::string> empty_zones;
  bool lose_next_cancel = false;
  std::optional<Seconds> estimate = 1h;
  Time first_bookable;
};

// common.cpp
std::string timestamp(Time time);
std::string link(const Project& project, const std::string& path);
// The path within the project, from any form of link.
std::string path_of(const Project& project, const std::string& link);
std::string in_zone(const std::string& zone, const std::string& collection,
                    const std::string& name = {});
std::string zone_of(const std::string& path);
std::string region_of(const std::string& zone);
[[noreturn]] void invalid(const std::string& field, const std::string& why);
[[noreturn]] void not_found(const Project& project, const std::string& path);
Json error_entry(const std::string& code, const std::string& message);
const Json& member(const Json& json, const std::string& pointer);
std::string text(const Json& json, const std::string& pointer);
std::int64_t int64(const Json& json, const std::string& pointer);
Time moment(const Json& json, const std::string& pointer);
void check_name(const std::string& name);
// Fills in what the server adds to a new resource.
Resource new_resource(Project& project, const std::string& path, Json json, std::string source);
Json start_operation(Project& project, const Call& call, const std::string& type,
                     const std::string& target, std::function<void()> finish,
                     std::function<void()> undo = {});
void finish_operations(Project& project);

template <class Map>
auto& existing(Project& project, Map& resources, const std::string& path) {
  const auto found = resources.find(path);
  if (found == resources.end()) not_found(project, path);
  return found->second;
}

template <class Map>
auto& usable(Project& project, Map& resources, const std::string& path) {
  auto& resource = existing(project, resources, path);
  if (!resource.ready)
    throw Refusal{400, "resourceNotReady", "The resource '" + path + "' is not ready"};
  return resource;
}

template <class Map>
void check_new(const Map& resources, const std::string& path) {
  check_name(path.substr(path.rfind('/') + 1));
  if (resources.contains(path)) {
    throw Refusal{409, "alreadyExists", "The resource '" + path + "' already exists"};
  }
}

// listing.cpp
Json list_page(const Project& project, const Call& call, const std::vector<const Resource*>& all);

template <class Map>
Json list_under(const Project& project, const Call& call, const Map& resources,
                const std::string& prefix) {
  std::vector<const Resource*> all;
  for (const auto& [path, resource] : resources) {
    if (path.starts_with(prefix)) all.push_back(&resource);
  }
  return list_page(project, call, all);
}

// instances.cpp
void check_properties(Project& project, const Json& properties);
void require_machine_permissions(Project& project, const Json& properties);
std::string source_of(const Project& project, const Json& properties);
// Why these machines cannot be had now; empty if they can.
Json shortages(const Project& project, const std::string& source, const std::string& zone,
               int count);
Instance& start_instance(Project& project, const std::string& path, const Json& properties,
                         const Pool& pool);
void power_off(Project& project, Instance& instance);
void remove_instance(Project& project, const std::string& path);
void preempt(Project& project, const std::string& path);
void end_instances(Project& project);
Json bulk_insert(Project& project, const Call& call);
Json delete_instance(Project& project, const Call& call);

// network.cpp
void check_interfaces(const Json& properties, const std::string& zone);
void give_addresses(const Project& project, Instance& instance);
// Why a managed group may not make these machines; empty if it may.
Json group_account_errors(const Project& project, const Json& properties);

// groups.cpp
Json insert_template(Project& project, const Call& call);
Json delete_template(Project& project, const Call& call);
Json insert_group(Project& project, const Call& call);
Json delete_group(Project& project, const Call& call);
Json delete_plain_group(Project& project, const Call& call);
Json delete_members(Project& project, const Call& call);
Json insert_request(Project& project, const Call& call);
Json get_request(Project& project, const Call& call);
Json cancel_request(Project& project, const Call& call);
void add_member(Project& project, const ResizeRequest& request);
void serve_queue(Project& project);

// reservations.cpp
void add_reservation(Project& project, const Source& source, const std::string& machine_type);
std::int64_t size_of(const Project& project, const Reservation& reservation);
Json get_reservation(Project& project, const Call& call);
Json get_block(Project& project, const Call& call);
struct Claim {
  std::string reservation;  // its key; empty if the machines name none
  std::string block;
};
Claim claim_reservation(Project& project, const Json& properties, const std::string& zone,
                        int count);
Json advise(Project& project, const Call& call);
Json insert_booking(Project& project, const Call& call);
void follow_bookings(Project& project);

// catalog.cpp
std::map<std::string, Json> catalog();

// site.cpp
void add_site_source(Project& project, const Pool& pool, const Source& source);
std::vector<Control> project_controls(Project& project);

}  // namespace capacity::standins::gce
