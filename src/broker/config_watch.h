#pragma once

#include <filesystem>
#include <string>

#include "broker/broker.h"

namespace capacity {

// Keeps the broker on the newest config that can still release every machine it holds.
class ConfigWatch {
 public:
  explicit ConfigWatch(std::filesystem::path file) : file_(std::move(file)) {}

  // Opens the ledger that the config names.
  Result<> start(Broker& broker);
  // Takes the file if it has changed, or `anyway`, as new credentials need.
  void refresh(Broker& broker, bool anyway);

 private:
  Result<Config> parse(const std::string& text) const;
  Result<> take(Broker& broker, const std::string& text);

  std::filesystem::path file_;
  std::string running_;
};

}  // namespace capacity
