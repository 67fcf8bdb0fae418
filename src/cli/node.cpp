#include "cli/command.h"
#include "node/service.h"

namespace capacity::cli {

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
}

}  // namespace capacity::cli
