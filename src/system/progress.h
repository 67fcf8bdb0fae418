#pragma once

#include <fmt/core.h>
#include <unistd.h>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string_view>

namespace capacity {

// One line on a terminal that says how far a long run has come, and is erased at the end.
class Progress {
 public:
  explicit Progress(const char* program) : program_(program) {}
  Progress(const Progress&) = delete;
  ~Progress() {
    if (shown_) std::fputs("\r\033[K", stderr);
  }

  void say(std::string_view text) {
    if (isatty(STDERR_FILENO) == 0) return;
    fmt::print(stderr, "\r\033[K{}: {}\r", program_, text);
    shown_ = true;
  }

  // Cheap enough to call for every record.
  void count(std::string_view verb, std::int64_t done) {
    if (done % kEvery == 0) say(fmt::format("{} {} records", verb, done));
  }

 private:
  static constexpr std::int64_t kEvery = 50'000;

  const char* program_;
  bool shown_ = false;
};

}  // namespace capacity
