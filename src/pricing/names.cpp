#include "pricing/names.h"

#include <utility>

namespace capacity::billing {

Name Names::add(std::string_view text) {
  if (texts_.size() * 4 > slots_.size()) {
    for (const auto& slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
      if (!slot.text.empty()) slot_of(slot.text) = slot;
    }
  }
  const Name name{static_cast<std::uint32_t>(texts_.size())};
  slot_of(text) = {texts_.emplace_back(text), name};
  return name;
}

}  // namespace capacity::billing
