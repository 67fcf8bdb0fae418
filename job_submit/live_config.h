#pragma once

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "capacity/config.h"

namespace capacity {

// The last valid config in a file, kept current by a thread of its own.
class LiveConfig {
 public:
  explicit LiveConfig(std::filesystem::path path);
  ~LiveConfig();
  LiveConfig(const LiveConfig&) = delete;
  LiveConfig& operator=(const LiveConfig&) = delete;

  // Keeps one config alive while a job is placed. It takes no lock, and never waits.
  class Reader {
   public:
    explicit Reader(LiveConfig& live) : live_(live) { ++live_.readers_; }
    ~Reader() { --live_.readers_; }
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;

    // The error says why there has never been a valid config.
    const Result<Config>& get() const { return *live_.published_; }

   private:
    LiveConfig& live_;
  };

 private:
  void reload() noexcept;
  void publish(Result<Config> config);

  std::filesystem::path path_;
  Result<std::string> last_read_ = fail("");
  std::vector<std::unique_ptr<const Result<Config>>> configs_;  // the last is published
  std::atomic<const Result<Config>*> published_ = nullptr;
  std::atomic<int> readers_ = 0;

  std::mutex mutex_;
  std::condition_variable stop_requested_;
  bool stopping_ = false;
  std::thread watcher_;
};

}  // namespace capacity
