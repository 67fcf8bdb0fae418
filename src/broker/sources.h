#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "broker/task_queue.h"
#include "capacity/provider.h"
#include "reconcile/reconcile.h"

namespace capacity {

// Runs each source's provider on a thread of its own, and decides when its next round is due.
class Sources {
 public:
  // Finished rounds come back through `inbox`, and so on the thread that takes from it.
  explicit Sources(TaskQueue& inbox) : inbox_(inbox) {}

  void configure(const Config& config);
  // Starts the rounds that are due. `state` must be committed, and hold every report taken so far.
  void dispatch(const State& state);
  Clock::time_point next_due() const;
  std::vector<CloudReport> take_reports() { return std::exchange(reports_, {}); }

  // Runs `work` on the source's thread, and the task that it returns on the inbox's.
  void ask(const std::string& source, std::function<Task(Provider&)> work);

 private:
  struct Connection {
    std::shared_ptr<Cloud> cloud;
    std::unique_ptr<Provider> provider;
  };
  struct Lane {
    std::shared_ptr<Connection> connection;  // null once the source has left the config
    Seconds poll{};
    bool busy = false;
    int failures = 0;
    Clock::time_point finished;  // the last round
    Clock::time_point due;
    Clock::time_point not_before;
    Clock::time_point rights_due;
    bool lacks = false;               // a releasing right, by its last answer
    bool asked_with_machine = false;  // for its rights, the last time
    std::vector<OrderSpec> asked;
    Worker worker;
  };

  void finish_round(CloudReport report);

  TaskQueue& inbox_;
  std::vector<CloudReport> reports_;
  std::minstd_rand jitter_{std::random_device{}()};
  std::map<std::string, Lane> lanes_;
};

}  // namespace capacity
