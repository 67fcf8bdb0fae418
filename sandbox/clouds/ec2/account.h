#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sandbox/clouds/ec2/iam.h"
#include "sandbox/clouds/ec2/query.h"
#include "sandbox/clouds/shared/service.h"

// One AWS account in one region. A passing state lasts a second, or until it has been listed once.
namespace capacity::standins::ec2 {

constexpr const char* kAccountId = "111122223333";

struct Interface {
  int card = 0;
  int device = 0;
  std::string type = "interface";
  std::string subnet;
  int more_addresses = 0;
  std::vector<std::string> addresses;

  bool primary() const { return card == 0 && device == 0; }
  int address_count() const { return type == "efa-only" ? 0 : 1 + more_addresses; }
};

struct Instance {
  std::string id;
  std::string launch;  // the r- id that its batch shares
  int launch_index = 0;
  std::string source;
  std::string type;
  std::string zone;
  std::string address;
  std::string reservation;
  std::string market;  // empty for on-demand
  Fields tags;
  Fields volume_tags;
  bool keeps_volume = false;  // after it is terminated
  std::vector<Interface> interfaces;
  bool strangers = false;
  bool terminates_on_shutdown = false;
  bool protected_ = false;
  bool doomed = false;  // accepted, and never to run
  Time launched;
  std::string state = "pending";
  std::string earlier_state = "pending";  // what a lagging list still shows
  Time changed;
  bool listed = false;  // in its present state
  std::string reason_code;

  bool up() const { return state == "pending" || state == "running"; }
  bool holds_capacity() const { return up() || state == "shutting-down"; }
};

struct Reservation {
  std::string id;
  std::string source;
  std::string type;
  std::string zone;
  std::string placement_group;
  std::set<std::string> groups;
  int total = 0;
  bool open = false;
  bool block = false;
  bool ours = false;  // made through the API
  std::string state = "active";
  Time created;
  Time start;
  std::optional<Time> end;
  bool listed = false;
  bool doomed = false;
  Fields tags;
  std::string platform = "Linux/UNIX";
  std::string owner = kAccountId;
  std::string unused_payer;  // if the owner has assigned that bill to another account
  bool interruptible = false;
};

struct Offering {
  std::string source;
  std::string zone;
  int count = 0;
  Time start;
  Time end;
};

// What the site set up for one source.
struct Setup {
  Pool pool;
  Source source;
  std::string reservation;  // its existing one, if any
  std::string template_group;
  int template_cards = 0;  // each with an EFA interface
  std::string image;
  std::string platform;         // of that image
  std::set<std::string> keeps;  // what outlives an instance: "root", "data" or "interfaces"
  bool zonal_reserved_instance = false;
  bool dooms = false;  // EC2 accepts its next call, and then fails to deliver
  std::set<std::string> empty_zones;
  std::optional<int> stock_applied;
};

struct Answered {
  Fields parameters;
  std::vector<std::string> made;
};

struct Account {
  const World& world;
  std::string region;
  Iam iam;
  std::map<std::string, Setup> setups;  // by source
  std::map<std::string, Instance> instances;
  std::map<std::string, Reservation> reservations;
  std::map<std::string, Offering> offerings;
  std::map<std::string, Answered> tokens;   // by action, zone and ClientToken
  std::map<std::string, int> subnet_sizes;  // in addresses; plenty if absent
  std::vector<std::string> kept_volumes;    // a line for each
  bool has_spot_role = false;
  bool has_p5_spot_quota = true;
  bool lists_card_types = false;
  std::uint64_t serial = 0;

  std::string new_id(const std::string& prefix);
  std::string arn(const std::string& resource) const;
  // The source that a call's tags name, or else the first with this value for `key`.
  Setup* find_setup(const Fields& tags, const std::string& key, const std::string& value);
  Reservation& reservation(const std::string& id);
  int free_in(const Reservation& reservation) const;
  // What counts against a source's stock and quota: its instances, and its own empty slots.
  int out(const std::string& source) const;
  // The earlier answer to this token, or null. Throws if it was used with other parameters.
  Answered* recall(const std::string& key, const Query& query);
  // Checks that the caller may make the resource with these tags.
  void authorize_creation(const std::string& action, const std::string& resource,
                          const Fields& tags);
  void authorize_change(const std::string& action, const std::string& resource, const Fields& tags);

  Instance& start(Instance instance);
  void change(Instance& instance, const std::string& state, const std::string& reason_code = {});
  void tick();
};

// The actions. Each returns its reply's inner XML, or throws Refusal.
std::string run_instances(Account& account, const Query& query);
std::string describe_instances(Account& account, const Query& query);
std::string terminate_instances(Account& account, const Query& query);
std::string create_reservation(Account& account, const Query& query);
std::string describe_reservations(Account& account, const Query& query);
std::string modify_reservation(Account& account, const Query& query);
std::string cancel_reservation(Account& account, const Query& query);
std::string groups_for_reservation(Account& account, const Query& query);
std::string describe_offerings(Account& account, const Query& query);
std::string purchase_block(Account& account, const Query& query);
std::string describe_instance_types(Account& account, const Query& query);
std::string describe_template_versions(Account& account, const Query& query);
std::string describe_images(Account& account, const Query& query);
std::string describe_placement_groups(Account& account, const Query& query);
std::string describe_reserved_instances(Account& account, const Query& query);

// Shared between them.
// For when a call has been authorized, and has changed nothing yet.
void stop_if_dry_run(const Query& query);
std::string instance_xml(const Instance& instance, const std::string& state);
// The source whose template the query names, under `prefix`.
Setup& template_named(Account& account, const Query& query, const std::string& prefix,
                      const Fields& tags = {});
void require_placement_group(const Account& account, const std::string& name);
// How many more machines the source can have in the zone. Throws if that is fewer than `least`.
int require_capacity(const Account& account, const Setup& setup, const std::string& zone,
                     int least);
// The first 11:30 UTC at or after `time`, when Capacity Blocks change hands.
Time next_changeover(Time time);

}  // namespace capacity::standins::ec2
