#pragma once

#include <iterator>
#include <random>

#include "capacity/time.h"

namespace capacity::model {

// The one source of chance. It avoids the standard distributions, which differ between libraries.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  int below(std::size_t limit) { return static_cast<int>(engine_() % limit); }
  bool chance(int percent) { return percent > 0 && below(100) < percent; }
  Seconds up_to(Seconds most) { return Seconds{1 + below(most.count())}; }

  // Null if there is none.
  template <class Range>
  auto* one_of(Range& range) {
    return std::empty(range) ? nullptr : &*std::next(std::begin(range), below(std::size(range)));
  }

 private:
  std::mt19937 engine_;
};

}  // namespace capacity::model
