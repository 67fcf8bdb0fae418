#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/state.h"
#include "system/descriptor.h"

namespace capacity {

class Database;

// The broker's durable record. Only one process can have it open. Every call is quick, and reading
// long stretches is left to History.
class Ledger {
 public:
  static Result<std::unique_ptr<Ledger>> open(const std::filesystem::path& path);
  // Copies it to a new file, whether or not a broker has it open. No order is live in the copy.
  static Result<> back_up(const std::filesystem::path& path, const std::filesystem::path& to,
                          Time now);
  ~Ledger();

  // The live state, as of the last commit.
  Result<State> load() const;
  // Writes the rows that have changed, all or nothing, and settles `state` once they are on disk.
  Result<> commit(State& state, const std::vector<Stint>& closed, const std::vector<Event>& events);

  // The clouds, pools and sources that the broker last ran with, if a release that stores them has
  // run. The live orders were made under those.
  Result<std::optional<Config>> last_config() const;
  Result<> keep_config(const Config& config);
  // The text of the config file, as release 0.1 stored it in place of that. It may be empty.
  Result<std::string> last_config_text() const;

  // These two also find a run that has left the live state.
  Result<std::optional<Run>> find_run(JobId job, int restarts) const;
  Result<std::optional<Run>> latest_run(const std::string& label) const;

 private:
  Ledger(Descriptor lock, std::unique_ptr<Database> database);

  Descriptor lock_;
  std::unique_ptr<Database> database_;
};

}  // namespace capacity
