#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "broker/host.h"
#include "reconcile/reconcile.h"

namespace capacity {

// Runs each source's provider on a thread of its own, and decides when its next round is due.
class Sources {
 public:
  Sources(const Host& host, unsigned seed) : host_(host), jitter_(seed) {}

  void configure(const Config& config);
  // The rounds that have ended. The next pass must take them in.
  std::vector<CloudReport> take_reports() { return std::exchange(reports_, {}); }
  bool has_reports() const { return !reports_.empty(); }
  // Brings forward the round of each source that has been given more to do. Call it before each
  // commit, while the fleet still knows its changes.
  void note_changes(const Fleet& fleet);
  // Starts the rounds that are due, and returns when the next will be. `state` must be committed.
  Instant dispatch(const State& state);

  // Runs `work` on the source's thread, and the task that it returns on the loop.
  void ask(const std::string& source, std::function<Task(Provider&)> work);

 private:
  struct Connection {
    std::shared_ptr<Cloud> cloud;
    std::unique_ptr<Provider> provider;
  };
  // One source's rounds.
  struct Lane {
    std::shared_ptr<Connection> connection;  // This is null once the source has left the config.
    Seconds poll{};
    bool busy = false;
    int failures = 0;
    Instant finished;                 // When its last round ended.
    std::optional<Duration> pace;     // How long after that the next is due, once that is known.
    bool has_news = true;             // The next is due at once.
    Instant not_before;               // It backs off until then.
    Instant rights_due;               // When to ask for its rights again.
    bool lacks = false;               // By its last answer, it lacks a right for releasing.
    bool asked_with_machine = false;  // It had a machine when it last asked for its rights.
  };

  void start_round(const std::string& name, Lane& lane, const State& state);
  void finish_round(CloudReport report);

  Host host_;
  std::minstd_rand jitter_;
  std::vector<CloudReport> reports_;
  std::map<std::string, Lane> lanes_;
};

}  // namespace capacity
