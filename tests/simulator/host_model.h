#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "broker/host.h"

namespace capacity::model {

// The broker's clock and threads, on one real thread. Work runs in one go when its turn comes, and
// its task reaches the loop only once the time that it claims to have taken has passed.
class HostModel : public Clock, public Threads {
 public:
  Time time_of_day;
  // How long a thread waits before it begins a piece of work.
  std::function<Duration(const std::string& thread)> delay = [](const auto&) { return 0s; };
  // Runs a task on the loop.
  std::function<void(const Task&)> on_loop = [](const Task& task) { task(); };

  Time now() const override { return time_of_day; }
  Instant instant() const override;
  void run(const std::string& thread, Work work) override;

  // The clock never goes back.
  void advance_to(Instant instant) { instant_ = std::max(instant_, instant); }
  // The work that is running will have taken at least this long.
  void take(Duration time) { taken_ = std::max(taken_, time); }
  // Runs the work and the tasks that are due. Returns whether the loop got a task.
  bool step();
  Instant next_due() const;
  // As the broker's process ends. Returns the work for the clouds that had yet to begin.
  std::vector<std::pair<Instant, Work>> clear();

 private:
  struct Thread {
    std::deque<std::pair<Instant, Work>> line;
    std::optional<std::pair<Instant, Task>> outcome;
  };

  Instant instant_ = Instant{} + 1h;
  mutable Duration taken_{};
  bool in_upkeep_ = false;
  std::map<std::string, Thread> threads_;
};

}  // namespace capacity::model
