#pragma once

#include <fmt/format.h>
#include <CLI/CLI.hpp>
#include <string>

#include "manual/completion.h"
#include "manual/man_page.h"

namespace capacity {

// Adds the hidden options through which the build gets a program's man page and bash completion.
// Both come from the options themselves, so neither can go stale.
inline void add_manual(CLI::App& app) {
#if CLI11_VERSION_MAJOR * 100 + CLI11_VERSION_MINOR >= 206
  // These releases would run an example's lines together.
  app.get_formatter()->enable_footer_formatting(false);
#endif
  const auto print = [](const std::string& text) {
    fmt::print("{}", text);
    throw CLI::Success();
  };
  app.add_option_function<int>("--print-man-page",
                               [&app, print](int section) { print(manual::page(app, section)); })
      ->group("");
  app.add_flag_callback("--print-completion", [&app, print] { print(manual::completion(app)); })
      ->group("");
}

}  // namespace capacity
