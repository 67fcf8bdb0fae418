#pragma once

#include <gtest/gtest.h>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "capacity/provider.h"
#include "sandbox/clouds/stand_in.h"

namespace capacity::test {

// One kind of source in one cloud.
struct Row {
  std::string name;
  // The keys of [cloud.NAME] and of the source, as TOML. The stand-in replaces endpoints and
  // credentials. The source needs room for 6 machines.
  std::string cloud;
  std::string source;
  // What cannot happen there: "quota", "strays" (nothing carries our mark), "expiry" (of tokens).
  std::set<std::string> lacks;
  std::vector<std::vector<std::string>> controls;  // given to the stand-in first
};

inline void PrintTo(const Row& row, std::ostream* out) { *out << row.name; }
inline std::string row_name(const testing::TestParamInfo<Row>& info) { return info.param.name; }

// A cloud joins the suite with INSTANTIATE_TEST_SUITE_P(Name, Conformance, rows, row_name).
class Conformance : public testing::TestWithParam<Row> {};

// Drives a provider against its stand-in as the broker does, on a clock that skips idle time. The
// stand-in enforces the policy that the provider prints.
class Rig {
 public:
  static constexpr const char* kSource = "main";
  static constexpr Seconds kLease = 12h;

  explicit Rig(const Row& row, bool tls = false);
  ~Rig();

  OrderKey order(int count, Seconds lease = kLease);
  void release(const OrderKey& key);
  // Observes, advances and, unless the broker is to die first, commits. False if nothing was done.
  bool round(bool commit = true);
  // False if it is still not so after an hour on the clock.
  bool until(const std::function<bool()>& done);
  bool until(const OrderKey& key, OrderView::Phase phase);
  // An order that has been granted, and whose machines have addresses.
  OrderKey obtain(int count);
  // Releases every order, and passes if nothing of ours is left the moment that all are gone.
  testing::AssertionResult release_all();
  // A new process, with `context`, `pool` and `source` as they now are.
  void restart();
  void pass(Seconds time);
  Time now() const;
  std::string control(const std::vector<std::string>& words);

  std::set<std::string> running() const;  // addresses
  void power_off(const std::string& address);
  int boots() const;
  // The calls with this action that the cloud has had.
  std::vector<standins::CallRecord> calls(const std::string& action) const;
  bool had_error(CloudError::Kind kind) const;
  // What check() finds at this level, one to a line, each with its fix.
  std::string findings(Finding::Level level);

  std::filesystem::path directory;
  CloudContext context;
  Pool pool;
  Source source;
  std::unique_ptr<standins::StandIn> cloud;
  std::unique_ptr<Cloud> connection;
  std::unique_ptr<Provider> provider;

  std::map<OrderKey, OrderSpec> orders;  // the ledger; an order leaves it when it is gone
  std::map<OrderKey, OrderView> views;   // the last of each
  std::map<std::string, CloudMachine::State> states;
  std::optional<int> unused;
  std::vector<CloudError> errors;
  std::vector<std::string> changes;

 private:
  void take_view(const OrderView& view);
  void fail_order(const OrderKey& key, const CloudError& error);

  Seconds ahead_{};
  int keys_ = 0;
  mutable std::mutex hardware_;
  std::set<std::string> running_;
  int boots_ = 0;
};

}  // namespace capacity::test
