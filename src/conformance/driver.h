#pragma once

#include <exception>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "conformance/report.h"

namespace capacity::conformance {

// One order of a run.
struct Held {
  enum class State { kListed, kForgotten, kGone };  // only a listed one is asked about

  OrderSpec spec;
  State state = State::kListed;
  OrderView view;  // the last
  std::optional<CloudError> refusal;
  bool granted = false;
  bool changed = false;  // the cloud was changed for it
  bool preempted = false;
  bool returned = false;  // it was found again after it had been reported gone

  std::optional<int> ordered;                          // none for one that was only found
  std::map<std::string, std::pair<Time, Time>> lives;  // of every machine that it has ever had
  bool loses_commits = false;  // each step that changes the cloud is dropped once
  std::set<std::string> lost;  // the progress from which each dropped step began
  std::optional<OrderSpec> forgotten;

  bool gone() const { return state == State::kGone; }
  bool has_surplus() const { return ordered && std::ssize(lives) > *ordered; }
};

// Calls a provider in rounds as the broker does, with the ledger in memory. It touches only orders
// whose keys have its prefix, and releases any such that it finds and does not list.
class Driver {
 public:
  Driver(const Host& host, Report& report, std::string key_prefix)
      : host_(host), report_(report), prefix_(std::move(key_prefix)), provider_(host.open()) {}

  Held& order(const std::string& zone, int count, Seconds lease);
  // A new process, whose ledger does not have the order.
  void forget(Held& held);
  void restart();
  // Makes rounds until it is so, and is false if the deadline came first.
  bool until(const std::function<bool()>& done, Time deadline);
  // Whether a look after the last release found nothing by the deadline.
  bool release_all(Time deadline);

  // An exception must not end the process while it holds machines.
  template <class Call>
  auto ask(Call call) -> decltype(call(std::declval<Provider&>())) {
    try {
      return call(*provider_);
    } catch (const std::exception& error) {
      restart();
      return tl::unexpected(CloudError{CloudError::Kind::kUnknown, error.what()});
    }
  }

  const std::map<OrderKey, Held>& held() const { return held_; }
  const std::set<OrderKey>& strangers() const { return strangers_; }  // another run's
  bool has_looked() const { return has_looked_; }
  // The last look was for no order, and found none of ours.
  bool is_quiet() const { return quiet_; }
  const std::string& trouble() const { return trouble_; }  // the cloud's last error

 private:
  bool round();
  void note_trouble(const CloudError& error);
  void count_machines(const OrderView& view);
  bool drops(const std::vector<Step>& steps);
  void take_view(const OrderView& view);
  void take_step(const Step& step);

  const Host& host_;
  Report& report_;
  std::string prefix_;
  std::shared_ptr<Provider> provider_;
  std::map<OrderKey, Held> held_;
  std::set<OrderKey> strangers_;
  bool has_looked_ = false;
  bool quiet_ = false;
  std::string trouble_;
};

}  // namespace capacity::conformance
