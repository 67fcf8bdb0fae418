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

// The broker's durable record. Only one process can have it open.
class Ledger {
 public:
  static Result<std::unique_ptr<Ledger>> open(const std::filesystem::path& path);
  // A view of one moment, for another thread of the process that has it open.
  static Result<std::unique_ptr<const Ledger>> snapshot(const std::filesystem::path& path);
  // Copies it to a new file, whether or not a broker has it open. No order is live in the copy.
  static Result<> back_up(const std::filesystem::path& path, const std::filesystem::path& to,
                          Time now);
  ~Ledger();

  // As of the last commit.
  const State& state() const { return committed_; }
  // Writes what has changed, all or nothing, and returns once it is on disk.
  Result<> commit(const State& state, const std::vector<Stint>& closed,
                  const std::vector<Event>& events);

  // The last config that the broker ran with; empty if there is none.
  Result<std::string> config_text() const;
  Result<> keep_config_text(const std::string& text);

  // These include what has left the live state.
  Result<std::optional<Run>> find_run(JobId job, int restarts) const;
  Result<std::optional<Run>> latest_run(const std::string& label) const;
  Result<std::vector<Run>> runs_between(Time from, Time to) const;
  Result<std::vector<Stint>> stints_between(Time from, Time to) const;
  Result<std::vector<Event>> cloud_changes_since(Time from) const;

 private:
  Ledger(Descriptor lock, std::unique_ptr<Database> database);

  Descriptor lock_;
  std::unique_ptr<Database> database_;
  State committed_;
};

}  // namespace capacity
