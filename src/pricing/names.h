#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/ids.h"
#include "pricing/scan.h"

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
    const auto& slot = slot_of(text);
    return slot.text.empty() ? add(text) : slot.name;
  }

  const std::string& operator[](Name name) const { return texts_[name.value]; }

 private:
  struct Slot {
    std::string_view text;  // empty if the slot is free
    Name name;
  };

  Slot& slot_of(std::string_view text) {
    for (auto at = hash_text(text);; ++at) {
      auto& slot = slots_[at & (slots_.size() - 1)];
      if (same_text(slot.text, text) || slot.text.empty()) return slot;
    }
  }
  Name add(std::string_view text);

  std::deque<std::string> texts_{""};
  std::vector<Slot> slots_ = std::vector<Slot>(64);  // a power of two, and mostly free
};

}  // namespace capacity::billing
