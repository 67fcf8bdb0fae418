#pragma once

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "api/bulletin.h"
#include "capacity/config.h"

namespace capacity {

// The last valid config in a file, and the broker's bulletin, kept current by a thread of their
// own. The config has the bulletin's classes.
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
    const Result<Config>& get() const { return *live_.config_.published; }
    // There is none where the broker has written none that this host can read.
    const std::optional<Bulletin>& bulletin() const { return *live_.bulletin_.published; }

   private:
    LiveConfig& live_;
  };

 private:
  // A value that readers may still be using when the next one replaces it.
  template <class Value>
  struct Versions {
    explicit Versions(Value first) { publish(std::move(first)); }
    void publish(Value value) {
      all.push_back(std::make_unique<const Value>(std::move(value)));
      published = all.back().get();
    }
    void forget_old() { all.erase(all.begin(), all.end() - 1); }

    std::vector<std::unique_ptr<const Value>> all;
    std::atomic<const Value*> published = nullptr;
  };

  void reload(bool with_config) noexcept;
  void read_config();
  void read_bulletin();

  std::filesystem::path path_;
  Result<std::string> last_read_ = fail("");
  std::string last_bulletin_;
  Versions<Result<Config>> config_{fail("{} has not been read", path_.string())};
  Versions<std::optional<Bulletin>> bulletin_{std::nullopt};
  std::atomic<int> readers_ = 0;

  std::mutex mutex_;
  std::condition_variable stop_requested_;
  bool stopping_ = false;
  std::thread watcher_;
};

}  // namespace capacity
