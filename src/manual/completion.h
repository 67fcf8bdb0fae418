#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <string>
#include <vector>

#include "capacity/text.h"
#include "manual/commands.h"

namespace capacity::manual {

// Where no word is offered, bash offers file names.
constexpr std::string_view kCompletion = R"bash(# Made by: {program} --print-completion
_{program}() {{
  local path={program} word words
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    case "$path $word" in {paths}) path+=" $word" ;; esac
  done
  case "$path:$3:$2" in
{rules}  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")
}}
complete -o default -F _{program} {program}
)bash";

// Cases on "COMMAND:PREVIOUS WORD:THIS WORD": an option's value, an option, or anything else.
inline std::string completion_rules(const NamedCommand& command) {
  std::string rules;
  const auto add = [&](const std::string& previous, const char* word, std::string words) {
    std::ranges::replace(words, ',', ' ');
    rules += fmt::format("    '{}':{}:{}) words='{}' ;;\n", command.path, previous, word, words);
  };
  std::string options;
  std::string others;
  for (const auto* option : options_of(*command.app)) {
    if (!option->nonpositional()) others += choices_of(*option) + ' ';
    for (const auto& name : option->get_lnames()) options += "--" + name + ' ';
    if (option->get_items_expected_max() == 0) continue;
    for (const auto& name : option->get_lnames()) add("--" + name, "*", choices_of(*option));
    for (const auto& name : option->get_snames()) add('-' + name, "*", choices_of(*option));
  }
  for (const auto* below : subcommands_of(*command.app)) others += below->get_name() + ' ';
  add("*", "-*", options);
  add("*", "*", others);
  return rules;
}

inline std::string completion(const CLI::App& program) {
  std::vector<std::string> paths;
  std::string rules;
  for (const auto& command : commands_of(program)) {
    paths.push_back('\'' + command.path + '\'');
    rules += completion_rules(command);
  }
  return fmt::format(fmt::runtime(kCompletion), fmt::arg("program", program.get_name()),
                     fmt::arg("paths", join(paths, " | ")), fmt::arg("rules", rules));
}

}  // namespace capacity::manual
