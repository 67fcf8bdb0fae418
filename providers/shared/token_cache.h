#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include "capacity/provider.h"

namespace capacity {

template <class Token>
struct Expiring {
  Token token;
  Time expires;
};

// A short-lived credential that a cloud's threads share. Only one of them fetches at a time.
template <class Token = std::string>
class TokenCache {
 public:
  using Fetch = std::function<CloudResult<Expiring<Token>>()>;

  TokenCache(std::function<Time()> now, Fetch fetch)
      : now_(std::move(now)), fetch_(std::move(fetch)) {}

  // Renews early, and if that fails keeps to the old token while it lasts.
  CloudResult<Token> get() {
    const std::lock_guard lock(mutex_);
    if (held_ && now_() < held_->expires - kRenewEarly) return held_->token;
    auto fresh = fetch_();
    if (fresh) {
      held_ = std::move(*fresh);
    } else if (!held_ || now_() >= held_->expires) {
      return tl::unexpected(fresh.error());
    }
    return held_->token;
  }

  // The cloud has refused the token, so the next get() fetches another.
  void forget() {
    const std::lock_guard lock(mutex_);
    held_.reset();
  }

 private:
  static constexpr Seconds kRenewEarly = 225s;

  std::function<Time()> now_;
  Fetch fetch_;
  std::mutex mutex_;
  std::optional<Expiring<Token>> held_;
};

}  // namespace capacity
