#pragma once

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <stdexcept>
#include <string>
#include <vector>

#include "capacity/text.h"
#include "system/process.h"

namespace capacity::test {

// One of our plugins, opened as Slurm opens it.
class Plugin {
 public:
  explicit Plugin(const std::string& file)
      : path_(CAPACITY_BUILD_DIR "/lib/slurm-capacity/" + file),
        handle_(dlopen(path_.c_str(), RTLD_LAZY)) {
    if (handle_ == nullptr) throw std::runtime_error(dlerror());
  }
  ~Plugin() { dlclose(handle_); }
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;

  template <class T>
  T* get(const char* symbol) const {
    auto* address = dlsym(handle_, symbol);
    if (address == nullptr) throw std::runtime_error(dlerror());
    return reinterpret_cast<T*>(address);
  }

  std::vector<std::string> exports() const {
    const auto listed = run_program({"nm", "-D", "--defined-only", "-j", path_}).value().output;
    const auto names = split(trim(listed), '\n');
    return {names.begin(), names.end()};
  }

  void expect_no_heavy_libraries() const {
    const auto libraries = run_program({"ldd", path_}).value().output;
    EXPECT_THAT(libraries, ::testing::HasSubstr("libc.so"));
    EXPECT_THAT(libraries, ::testing::Not(::testing::ContainsRegex(
                               "lib(slurm|curl|ssl|crypto|spdlog|toml|munge|sqlite)")));
  }

 private:
  std::string path_;
  void* handle_;
};

}  // namespace capacity::test
