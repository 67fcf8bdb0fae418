#include "job_submit/live_config.h"

#include "job_submit/slurm_abi.h"
#include "providers/kinds.h"
#include "system/files.h"

namespace capacity {

LiveConfig::LiveConfig(std::filesystem::path path) : path_(std::move(path)) {
  publish(fail("{} has not been read", path_.string()));
  reload();
  watcher_ = std::thread([this] {
    std::unique_lock lock(mutex_);
    while (!stop_requested_.wait_for(lock, 1s, [this] { return stopping_; })) reload();
  });
}

LiveConfig::~LiveConfig() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_requested_.notify_one();
  watcher_.join();
}

void LiveConfig::reload() noexcept {
  try {
    // A reader that starts after this check can see only the last config.
    if (readers_ == 0) configs_.erase(configs_.begin(), configs_.end() - 1);

    // Contents are compared because file times are coarse, and tools restore them.
    auto text = read_file(path_);
    if (last_read_ == text) return;
    last_read_ = text;
    auto config = text.and_then([&](const std::string& contents) {
      return parse_config(contents, path_.string(), cloud_kinds());
    });
    if (config) {
      slurm_info("capacity: read %s", path_.c_str());
    } else if (configs_.back()->has_value()) {
      slurm_error("capacity: keeping the running config: %s", config.error().c_str());
      return;
    } else {
      slurm_error("capacity: no valid config: %s", config.error().c_str());
    }
    publish(std::move(config));
  } catch (const std::exception& error) {
    slurm_error("capacity: cannot reload %s: %s", path_.c_str(), error.what());
  }
}

void LiveConfig::publish(Result<Config> config) {
  configs_.push_back(std::make_unique<const Result<Config>>(std::move(config)));
  published_ = configs_.back().get();
}

}  // namespace capacity
