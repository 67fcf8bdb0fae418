#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "capacity/reconcile.h"

namespace capacity::model {

struct Vm {
  CloudMachine seen;
  OrderKey order;
  std::string source;
  std::string zone;
  std::optional<Time> ready;  // none if it never boots
  int generation = -1;
  std::string node;  // that its slurmd runs as
  Time slurmd_started;

  bool up() const { return seen.state == CloudMachine::State::kUp; }
};

// Every source's cloud and provider, with the providers' contract and none of their wire formats.
class CloudModel {
 public:
  std::map<std::string, Vm> vms;     // by name, which is also the address
  std::map<std::string, int> stock;  // by "SOURCE" or "SOURCE/ZONE"; plenty if absent
  std::vector<OrderSpec> placed;     // every order that reached a cloud
  Seconds boot = 20s;
  int failing_boots = 0;
  std::function<void(const Vm&)> on_delete;

  CloudReport round(const Source& source, const std::vector<OrderSpec>& orders, Time now);
  // Grants queued orders, and ends machines at their lease.
  void tick(Time now);
  int machines_up() const;
  bool is_empty() const { return requests_.empty(); }

 private:
  struct Request {
    OrderSpec spec;
    std::string source;
    bool granted = false;
  };

  bool try_grant(Request& request, Time now);
  OrderView view(const OrderKey& key) const;
  void remove(Vm& vm);

  std::map<OrderKey, Request> requests_;
};

}  // namespace capacity::model
