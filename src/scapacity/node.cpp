#include "capacity/text.h"
#include "node/service.h"
#include "scapacity/command.h"

namespace capacity::cli {
namespace {

Result<> print_node_settings(const Config& config) {
  fmt::print("broker.host {}\nbroker.port {}\nbroker.user {}\nnode.spool {}\n", config.broker.host,
             config.broker.port, config.broker.user, config.node.spool);
  fmt::print("node.ready_command {}\nnode.slurmd_command {}\nnode.poweroff_command {}\n",
             join(config.node.ready_command, " "), join(config.node.slurmd_command, " "),
             join(config.node.poweroff_command, " "));
  fmt::print("node.controller {}\nnode.nvml_library {}\n", config.node.controller,
             config.node.nvml_library);
  return {};
}

}  // namespace

void add_node(CLI::App& app) {
  auto [command, options] = add_command(
      app, "node",
      "Run the node service, which meters jobs and, on a cloud machine, runs slurmd and powers "
      "the machine off after its lease",
      "scapacity node --site gpu01", node::run_service);
  command
      .add_option("--site", options.site_node,
                  "This is the site's own node of that name: leave slurmd and the power alone")
      ->type_name("NAME")
      // An unset variable in a unit file must not turn a site node into one that powers off.
      ->check([](const std::string& name) { return name.empty() ? "needs the node's name" : ""; });
  command.add_option("--address", options.address, "Reach the broker from this local address")
      ->type_name("ADDR");
  add_classify(command);
  add_command(command, "settings", "Print what the node service would use, and start nothing",
              "scapacity node settings", print_node_settings);
}

}  // namespace capacity::cli
