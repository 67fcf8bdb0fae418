#include "node/hosts_file.h"
#include "scapacity/command.h"

namespace capacity::cli {
namespace {

struct HostsOptions {
  bool follow = false;
  bool remove = false;
};

Result<> run_hosts(const Config& config, const HostsOptions& options) {
  if (options.follow) return node::follow_hosts(config);
  if (options.remove) return node::write_hosts(config.node.hosts_file, {});
  return show_reply(config, api::GetHosts{}, false, [](const api::HostsReply& reply) {
    for (const auto& [name, address] : reply.hosts) fmt::print("{} {}\n", address, name);
  });
}

}  // namespace

void add_hosts(CLI::App& app) {
  auto [command, options] = add_command(
      app, "hosts", "Print each cloud node's address, or keep /etc/hosts up to date with them",
      "scapacity hosts\n  sudo systemctl enable --now scapacity-hosts", run_hosts);
  auto* follow = command.add_flag("--follow", options.follow,
                                  "Keep them in hosts_file of [node] until stopped");
  command.add_flag("--remove", options.remove, "Take them out of that file")->excludes(follow);
}

}  // namespace capacity::cli
