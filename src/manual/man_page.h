#pragma once

#include <fmt/format.h>
#include <string>
#include <string_view>

#include "capacity/text.h"
#include "manual/commands.h"

namespace capacity::manual {

// Keeps troff from taking any of it for a request, or setting it in a way that cannot be pasted.
inline std::string roff(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    if (c == '.' && (safe.empty() || safe.back() == '\n')) safe += "\\&";
    switch (c) {
      case '\\': safe += "\\e"; break;
      case '-': safe += "\\-"; break;
      case '\'': safe += "\\(aq"; break;
      case '`': safe += "\\(ga"; break;
      default: safe += c;
    }
  }
  return safe;
}

inline std::string synopsis(const NamedCommand& command) {
  std::string rest = " [OPTIONS]";
  for (const auto* option : options_of(*command.app)) {
    if (option->nonpositional()) continue;
    const auto name = option->get_name(true) + (option->get_expected_max() > 1 ? "..." : "");
    rest += option->get_required() ? ' ' + name : " [" + name + ']';
  }
  if (!subcommands_of(*command.app).empty()) {
    rest += command.app->get_require_subcommand_min() > 0 ? " COMMAND" : " [COMMAND]";
  }
  return fmt::format("\\fB{}\\fR{}\n", roff(command.path), roff(rest));
}

inline std::string entry(const CLI::Option& option) {
  const bool named = option.nonpositional();
  auto value = choices_of(option);
  if (value.empty() && named && option.get_items_expected_max() > 0) {
    value = option.get_type_name().substr(0, option.get_type_name().find(':'));
  }
  auto text = option.get_description();
  if (named && option.get_required()) text += " (required)";
  if (!option.get_default_str().empty()) text += " (default: " + option.get_default_str() + ')';
  return fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(option.get_name(!named, named)),
                     roff(value), roff(text));
}

inline std::string entries(const CLI::App& app) {
  std::string text;
  for (const auto* option : options_of(app)) {
    if (option != app.get_help_ptr() || app.get_parent() == nullptr) text += entry(*option);
  }
  return text;
}

// A footer's examples keep their lines, and its sentences are filled.
inline std::string footer(const CLI::App& app) {
  std::string text = ".PP\n";
  const auto lines = app.get_footer();
  for (const auto line : split(lines, '\n')) {
    if (line.starts_with(' ') || line.starts_with("Example")) {
      text += fmt::format(".EX\n{}\n.EE\n", roff(line));
    } else {
      text += line.empty() ? ".PP\n" : roff(line) + '\n';
    }
  }
  return text;
}

inline std::string page(const CLI::App& program, int section) {
  const auto commands = commands_of(program);
  auto text = fmt::format(
      ".TH {0} {1} \"\" slurm\\-capacity\n.nh\n.ad l\n.SH NAME\n{0} \\- {2}\n.SH SYNOPSIS\n{3}"
      ".SH OPTIONS\n{4}.SH USAGE\n{5}",
      roff(program.get_name()), section, roff(program.get_description()),
      synopsis(commands.front()), entries(program), footer(program));
  if (commands.size() > 1) text += ".SH COMMANDS\n";
  for (const auto& command : commands) {
    if (command.app == &program) continue;
    text += fmt::format(".SS {}{}.\n{}{}", synopsis(command), roff(command.app->get_description()),
                        entries(*command.app), footer(*command.app));
  }
  return text +
         ".SH SEE ALSO\nThe manual, in share/doc/slurm\\-capacity under the install prefix.\n";
}

}  // namespace capacity::manual
