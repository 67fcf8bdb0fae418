#include "scapacity/command.h"

#include "config/load.h"

namespace capacity::cli {

CLI::App& add_plain_command(CLI::App& parent, const std::string& name,
                            const std::string& description, const std::string& example,
                            std::function<Result<>()> action) {
  auto& command = *parent.add_subcommand(name, description);
  command.footer("Example:\n  " + example);
  command.callback([&command, action = std::move(action)] {
    if (!command.get_subcommands().empty()) return;
    const auto done = action();
    if (done) return;
    std::fflush(stdout);
    fmt::print(stderr, "scapacity: {}\n", done.error());
    throw CLI::RuntimeError(1);
  });
  return command;
}

CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& description,
                      const std::string& example, std::function<Result<>(const Config&)> action,
                      Reads reads) {
  return add_plain_command(parent, name, description, example, [action = std::move(action), reads] {
    const auto config = load_config();
    const auto contacts = config || reads == Reads::kAll ? config : load_contacts();
    if (config || !contacts) return config.and_then(action);
    fmt::print(stderr, "scapacity: warning: {}\n", config.error());
    return action(*contacts);
  });
}

void add_json_flag(CLI::App& command, bool& json) {
  command.add_flag("--json", json,
                   "Print JSON, with times in epoch seconds and money in millionths");
}

}  // namespace capacity::cli
