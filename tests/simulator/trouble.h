#pragma once

#include <string>

namespace capacity::model {

struct Life {
  std::string broken;  // the promise, if one was
  std::string story;   // a line for each event
};

// Lives through the jobs and faults that a seed decides, and then through calm, in which every job
// must end and nothing may be left.
Life live_through(unsigned seed, bool tells_all = false);

}  // namespace capacity::model
