#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "broker/host.h"

namespace capacity {

// Answers that take a trip to DNS or a directory, which is made on a thread of its own.
template <class Key, class Value>
class Lookups {
 public:
  using Find = std::function<Value(const Key&)>;

  Lookups(const Host& host, std::string thread, Find find)
      : host_(host), thread_(std::move(thread)), find_(std::move(find)) {}

  // The last answer, or null until there is one. It is asked for again once it is old, and a blank
  // one, which stands for a failure, soon is.
  const Value* get(const Key& key) {
    if (entries_.size() > kMostEntries)
      std::erase_if(entries_, [](const auto& old) { return old.second.value.has_value(); });
    Entry& entry = entries_[key];
    if (host_.clock.instant() >= entry.stale) {
      if (entry.value && *entry.value == Value{}) entry.value.reset();
      entry.stale = Instant::max();
      host_.threads.run(thread_, [this, key, find = find_]() -> Task {
        return [this, key, value = find(key)] {
          entries_[key] = {value, host_.clock.instant() + (value == Value{} ? 5s : 60s)};
        };
      });
    }
    return entry.value ? &*entry.value : nullptr;
  }

 private:
  static constexpr std::size_t kMostEntries = 100'000;
  struct Entry {
    std::optional<Value> value;
    Instant stale;
  };

  Host host_;
  std::string thread_;
  Find find_;
  std::map<Key, Entry> entries_;
};

}  // namespace capacity
