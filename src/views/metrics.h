#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "reconcile/reconcile.h"

namespace capacity {

// What the broker shows to Prometheus. Counters start at zero with the process.
class Metrics {
 public:
  // What the broker knows besides the ledger.
  struct Health {
    std::string version;
    std::vector<BudgetStatus> budgets;
    std::map<std::string, bool> problems;  // by part of the broker
  };

  explicit Metrics(Time start) : start_(start), counted_until_(start) {}

  void count_errors(const CloudReport& report);
  // Adds the time since the last call, as spent on what `state` shows.
  void count_time(const State& state, Time now);
  // In Prometheus's text format.
  std::string text(const Config& config, const State& state, const Health& health) const;

 private:
  static constexpr std::array<Seconds, 9> kWaitBounds{10s, 1min, 5min, 15min,   1h,
                                                      4h,  kDay, 72h,  7 * kDay};
  struct Spent {
    double money = 0;
    double gpu_seconds = 0;
  };
  struct Waits {
    std::array<std::int64_t, kWaitBounds.size()> at_most{};
    std::int64_t count = 0;
    Seconds sum{};
  };
  class Page;

  void count_waits(const State& state);
  void spend(const Stint& stint, std::string_view use, double machine_seconds);
  void write_waits(Page& page, const Config& config, const State& state) const;
  void write_counters(Page& page, const Config& config) const;

  Time start_;
  Time counted_until_;
  std::map<std::string, std::map<std::string_view, Spent>> spent_;          // by source and use
  std::map<std::string, std::map<CloudError::Kind, std::int64_t>> errors_;  // by source
  std::map<std::string, Waits> waits_;                                      // by pool
  std::set<RunKey> started_;
};

}  // namespace capacity
