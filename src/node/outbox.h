#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "capacity/meter.h"
#include "capacity/result.h"

namespace capacity::node {

// Records taken from the spool, kept on disk until the broker has them. It also knows from them
// which runs hold GPUs here. Safe from several threads.
class Outbox {
 public:
  using Send = std::function<Result<>(const std::vector<MeterRecord>&)>;

  // `home` is this service's own directory, on the spool's file system.
  Outbox(std::filesystem::path spool, std::filesystem::path home);

  // Takes what has been appended for a node, and says how many records that was.
  Result<std::size_t> collect(const std::string& node);
  // Sends everything, oldest first, and stops at the first failure.
  Result<> ship(const Send& send);

  // Their prolog records.
  std::vector<MeterRecord> runs() const;
  void forget_runs();

 private:
  std::vector<std::filesystem::path> waiting_files() const;
  void save_runs() const;

  const std::filesystem::path spool_;
  const std::filesystem::path home_;
  std::mutex shipping_;
  mutable std::mutex mutex_;
  std::int64_t last_number_ = 0;
  std::vector<MeterRecord> runs_;
};

}  // namespace capacity::node
