#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "capacity/ids.h"

namespace capacity {

// Remembers users' names, which would otherwise be looked up for every job in every reading.
class UserNames {
 public:
  using Find = std::function<std::optional<std::string>(Uid)>;

  explicit UserNames(Find find) : find_(std::move(find)) {}

  // A user who cannot be found goes by number, and is looked for again after a minute.
  const std::string& of(Uid uid, Time now) {
    auto& [name, retry] = known_[uid];
    if (now < retry) return name;
    const auto found = find_(uid);
    retry = found ? Time::max() : now + 1min;
    return name = found.value_or(std::to_string(uid.value));
  }

 private:
  Find find_;
  std::map<Uid, std::pair<std::string, Time>> known_;
};

}  // namespace capacity
