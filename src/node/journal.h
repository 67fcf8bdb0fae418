#pragma once

#include <fmt/core.h>
#include <cstdio>
#include <string>

#include "system/clock.h"

namespace capacity::node {

template <class... Args>
void journal(fmt::format_string<Args...> format, Args&&... args) {
  const auto line = fmt::format("{} scapacity node: {}\n", format_time(wall_clock()),
                                fmt::format(format, std::forward<Args>(args)...));
  std::fputs(line.c_str(), stderr);
}

// A problem that is met again at every try, and so is logged only when it changes.
class Trouble {
 public:
  void report(const std::string& problem) {
    if (problem != last_) journal("{}", problem);
    last_ = problem;
  }
  void clear() { last_.clear(); }

 private:
  std::string last_;
};

}  // namespace capacity::node
