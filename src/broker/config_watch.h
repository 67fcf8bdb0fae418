#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "broker/classes_watch.h"
#include "broker/host.h"

namespace capacity {

// Follows the config file and the accounts file, and works out from them the config to run with.
class ConfigWatch {
 public:
  explicit ConfigWatch(const Host& host) : host_(host) {}

  // Reads the file for the first time, and waits for that.
  Result<Config> load();
  // The config to start with, given what the ledger's live orders were made under.
  Result<std::shared_ptr<const Config>> start(const Ledger& ledger, const Fleet& fleet);
  // Has the file looked at now and then. Returns the config to change to, or null.
  std::shared_ptr<const Config> look(const Config& running, const Fleet& fleet);
  // Makes the next look take the file even if it has not changed, as new credentials need.
  void reload() {
    anyway_ = true;
    next_look_ = {};
  }

  // Why the file was refused, if it was.
  const std::string& problem() const { return problem_; }
  // The same for the accounts file.
  const std::string& accounts_problem() const { return accounts_.problem(); }
  // What of the file has yet to take effect.
  const std::vector<std::string>& pending() const { return pending_; }

 private:
  void read_file();

  Host host_;
  Result<std::string> text_;
  Config file_;  // The last that was valid.
  ClassesWatch accounts_;
  bool changed_ = false;
  bool anyway_ = false;
  bool reading_ = false;
  Instant next_look_;
  std::string problem_;
  std::vector<std::string> pending_;
};

}  // namespace capacity
