#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "capacity/provider.h"
#include "ledger/ledger.h"
#include "slurm/interface.h"

// All that the broker needs of the world around it. capacityd gives it the real things, and the
// simulator gives it models.
namespace capacity {

using Instant = std::chrono::steady_clock::time_point;
using Duration = Instant::duration;

// Any thread may read it.
class Clock {
 public:
  virtual ~Clock() = default;
  // The time of day, which can be set back or forward.
  virtual Time now() const = 0;
  // A time that only goes forward, for pacing.
  virtual Instant instant() const = 0;
};

using Task = std::function<void()>;
// Something slow. It must own all that it uses, and returns what the loop is to do with the
// outcome.
using Work = std::function<Task()>;

// Keeps everything slow off the loop.
class Threads {
 public:
  virtual ~Threads() = default;
  // Runs `work` on the thread of that name, after the work that it has already. The task that the
  // work returns, if any, then runs on the loop, between two turns.
  virtual void run(const std::string& thread, Work work) = 0;
};

// The rest of the broker's host. Only the first three are quick enough for the loop.
class System {
 public:
  virtual ~System() = default;
  virtual Uid own_uid() const = 0;
  virtual std::unique_ptr<Cloud> make_cloud(const CloudContext& context) = 0;
  virtual Result<> commit(Ledger& ledger, State& state, const std::vector<Stint>& closed,
                          const std::vector<Event>& events) {
    return ledger.commit(state, closed, events);
  }

  virtual Result<std::string> read_config_text() = 0;
  virtual Result<Config> parse_config(const std::string& text) = 0;
  // The text serves only to tell whether the file has changed.
  virtual Result<std::string> read_accounts_text(const std::string& path) = 0;
  virtual Result<Classes> load_classes(const std::string& path) = 0;
  virtual std::vector<std::string> addresses_of(const std::string& host) = 0;
  virtual std::optional<std::string> user_name(Uid uid) = 0;
  virtual std::optional<Uid> user_named(const std::string& name) = 0;
  virtual void notify(const Command& command, const Event& alert) = 0;
};

// These outlive the broker, and all work that it has started.
struct Host {
  Clock& clock;
  Threads& threads;
  Slurm& slurm;
  System& system;
};

}  // namespace capacity
