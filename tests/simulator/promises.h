#pragma once

#include <map>
#include <set>

#include "reconcile/reconcile.h"
#include "tests/simulator/cloud_model.h"

namespace capacity::model {

class World;

// The promises of docs/architecture.md, judged by what is true in the models and not by what the
// broker believes. A broken one throws.
class Promises {
 public:
  explicit Promises(World& world) : w_(world) {}

  void check_world();
  void check_pass(const State& state, const Cluster* seen);
  void check_action(const SlurmAction& action) const;
  void check_delete(const Vm& vm) const;
  void check_books(const State& committed) const;
  // Once everything is gone.
  void check_closed_books() const;

  // The limits that the docs give.
  void excuse_outage();
  void excuse_lost_ledger();
  void excuse_other_config();
  void excuse_late_call(const OrderKey& key) { excused_.insert(key); }
  bool config_has_changed() const { return other_config_; }

 private:
  const Vm* vm_serving(const std::string& node) const;
  void check_start(const Job& job) const;
  void check_new_order(const State& state, const Order& order) const;
  void check_withdrawal(const State& state, const Order& order) const;
  void check_reasons(const State& state, const Cluster& seen);
  void check_spares(const State& state);

  World& w_;
  std::map<OrderKey, Order::State> orders_;  // as of the last pass
  std::map<OrderKey, RunKey> ordered_for_;
  std::set<OrderKey> excused_;  // in the cloud, and perhaps not in the ledger
  std::set<RunKey> started_;
  std::set<JobId> overran_;  // their time limit
  std::set<std::string> timed_out_;
  std::map<MachineId, Seconds> unwanted_for_;
  std::map<RunKey, int> silent_passes_;
  Time last_pass_;
  Time last_outage_;
  bool ledger_lost_ = false;
  bool other_config_ = false;
};

}  // namespace capacity::model
