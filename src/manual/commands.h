#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

// The parts of a command line that --help shows.
namespace capacity::manual {

struct NamedCommand {
  std::string path;  // "scapacity window add"
  const CLI::App* app;
};

inline std::vector<const CLI::App*> subcommands_of(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App* command) { return !command->get_group().empty(); });
}

inline std::vector<const CLI::Option*> options_of(const CLI::App& app) {
  return app.get_options([](const CLI::Option* option) { return !option->get_group().empty(); });
}

// The program first, and each command before its own commands.
inline std::vector<NamedCommand> commands_of(const CLI::App& program) {
  std::vector<NamedCommand> all;
  std::vector<NamedCommand> left{{program.get_name(), &program}};
  while (!left.empty()) {
    const auto& command = all.emplace_back(left.back());
    left.pop_back();
    const auto below = subcommands_of(*command.app);
    for (auto index = below.size(); index-- > 0;) {
      left.push_back({command.path + ' ' + below[index]->get_name(), below[index]});
    }
  }
  return all;
}

// What CLI::IsMember allows, as "a,b", which it keeps only in a type name such as "TEXT:{a,b}".
inline std::string choices_of(const CLI::Option& option) {
  const auto type = option.get_type_name();
  const auto open = type.find('{');
  return open == std::string::npos ? "" : type.substr(open + 1, type.find('}') - open - 1);
}

}  // namespace capacity::manual
