#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

#include "capacity/ids.h"

namespace capacity::billing {

// An account, user, partition or other text that many runs share. The default is the empty text.
// Names sort by first appearance, so anything that people see is sorted by its text.
using Name = Id<struct NameKind, std::uint32_t>;

// Keeps each text once, so that a run is a small value with no memory of its own.
class Names {
 public:
  Names() = default;
  Names(const Names&) = delete;
  Names& operator=(const Names&) = delete;

  Name of(std::string_view text) {
    if (text.empty()) return {};
    if (const auto found = known_.find(text); found != known_.end()) return found->second;
    const Name name{static_cast<std::uint32_t>(texts_.size())};
    known_.emplace(texts_.emplace_back(text), name);
    return name;
  }

  const std::string& operator[](Name name) const { return texts_[name.value]; }

 private:
  std::deque<std::string> texts_{""};
  std::unordered_map<std::string_view, Name> known_;
};

}  // namespace capacity::billing
