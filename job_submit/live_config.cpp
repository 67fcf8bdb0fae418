#include "job_submit/live_config.h"

#include "job_submit/slurm_abi.h"
#include "providers/kinds.h"
#include "system/files.h"

namespace capacity {
namespace {

std::optional<Classes> classes_in(const std::optional<Bulletin>& bulletin) {
  return bulletin && bulletin->classes ? std::optional(*bulletin->classes) : std::nullopt;
}

}  // namespace

LiveConfig::LiveConfig(std::filesystem::path path) : path_(std::move(path)) {
  reload(true);
  watcher_ = std::thread([this] {
    std::unique_lock lock(mutex_);
    // The config is read once a second.
    for (int look = 1; !stop_requested_.wait_for(lock, kBulletinLook, [this] { return stopping_; });
         look = (look + 1) % static_cast<int>(1s / kBulletinLook))
      reload(look == 0);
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

void LiveConfig::reload(bool with_config) noexcept {
  try {
    // A reader that starts after this check can see only the last of each.
    if (readers_ == 0) {
      config_.forget_old();
      bulletin_.forget_old();
    }
    if (with_config) read_config();
    read_bulletin();
  } catch (const std::exception& error) {
    slurm_error("capacity: cannot reload %s: %s", path_.c_str(), error.what());
  }
}

void LiveConfig::read_config() {
  // Contents are compared because file times are coarse, and tools restore them.
  auto text = read_file(path_);
  if (last_read_ == text) return;
  last_read_ = text;
  auto config = text.and_then([&](const std::string& contents) {
    return parse_config(contents, path_.string(), cloud_kinds());
  });
  if (config) {
    slurm_info("capacity: read %s", path_.c_str());
  } else if (config_.all.back()->has_value()) {
    slurm_error("capacity: keeping the running config: %s", config.error().c_str());
    return;
  } else {
    slurm_error("capacity: no valid config: %s", config.error().c_str());
  }
  if (config) config->billing.classes = classes_in(*bulletin_.all.back());
  config_.publish(std::move(config));
}

void LiveConfig::read_bulletin() {
  const auto& config = *config_.all.back();
  if (!config) return;
  auto text = read_file(config->broker.bulletin, kLargestBulletin).value_or("");
  if (text == last_bulletin_) return;
  bulletin_.publish(parse_bulletin(text));
  if (auto classes = classes_in(*bulletin_.all.back()); classes != config->billing.classes) {
    auto next = *config;
    next.billing.classes = std::move(classes);
    config_.publish(std::move(next));
  }
  if (!text.empty()) slurm_info("capacity: read %s", config->broker.bulletin.c_str());
  last_bulletin_ = std::move(text);
}

}  // namespace capacity
