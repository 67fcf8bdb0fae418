#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <memory>
#include <string>

#include "api/client.h"
#include "capacity/config.h"
#include "scapacity/table.h"

// What scapacity's commands share. Each has a file of its own, and a line here and in main.cpp.
namespace capacity::cli {

void add_backup(CLI::App& app);
void add_budget(CLI::App& app);
void add_check(CLI::App& app);
void add_classify(CLI::App& node);
void add_conformance(CLI::App& app);
void add_hosts(CLI::App& app);
void add_init(CLI::App& app);
void add_log(CLI::App& app);
void add_node(CLI::App& app);
void add_pause(CLI::App& app);
void add_policy(CLI::App& app);
void add_release(CLI::App& app);
void add_resume(CLI::App& app);
void add_setup(CLI::App& app);
void add_simulate(CLI::App& app);
void add_slurm_conf(CLI::App& app);
void add_status(CLI::App& app);
void add_teardown(CLI::App& app);
void add_update(CLI::App& app);
void add_why(CLI::App& app);
void add_window(CLI::App& app);

Table window_table(const Status& status);
Table budget_table(const std::vector<BudgetStatus>& budgets, const std::string& currency);

// Adds a command that runs `action`. An error is printed, and the exit status is then 1. The action
// is skipped if one of the command's own subcommands was given.
CLI::App& add_plain_command(CLI::App& parent, const std::string& name,
                            const std::string& description, const std::string& example,
                            std::function<Result<>()> action);

// What a command needs of the config. One that only asks the broker works while the rest is broken.
enum class Reads { kAll, kContacts };

// The same as add_plain_command(), after loading the config.
CLI::App& add_command(CLI::App& parent, const std::string& name, const std::string& description,
                      const std::string& example, std::function<Result<>(const Config&)> action,
                      Reads reads = Reads::kAll);

// The same, with a struct for the options to fill.
template <class Options>
std::pair<CLI::App&, Options&> add_command(CLI::App& parent, const std::string& name,
                                           const std::string& description,
                                           const std::string& example,
                                           Result<> (*action)(const Config&, const Options&),
                                           Reads reads = Reads::kAll) {
  const auto options = std::make_shared<Options>();
  return {add_command(
              parent, name, description, example,
              [=](const Config& config) { return action(config, *options); }, reads),
          *options};
}

void add_json_flag(CLI::App& command, bool& json);

// Asks the broker, and prints its reply as JSON or through `show`.
template <class Request, class Show>
Result<> show_reply(const Config& config, const Request& request, bool json, Show show) {
  const auto reply = api::ask(config.broker, request);
  if (!reply) return tl::unexpected(reply.error().message);
  if (json) {
    fmt::print("{}\n", dump_json(*reply, 2));
  } else {
    show(*reply);
  }
  return {};
}

}  // namespace capacity::cli
