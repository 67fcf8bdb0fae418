#include <unistd.h>
#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "node/nvml.h"
#include "scapacity/command.h"
#include "scapacity/scontrol.h"
#include "scapacity/table.h"
#include "slurm_conf/slurm_conf.h"

namespace capacity::cli {
namespace {

struct ClassifyOptions {
  std::vector<std::string> nodes;
  bool all = false;
  bool json = false;
};

SiteNode this_host(const Config& config) {
  const auto nvml = node::Nvml::open(config.node.nvml_library);
  return {"localhost", static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)),
          nvml ? nvml->gpu_count() : 0};
}

Result<std::vector<SiteNode>> nodes_to_classify(const Config& config,
                                                const ClassifyOptions& options) {
  if (!options.all && options.nodes.empty()) return std::vector{this_host(config)};
  auto nodes = show_nodes(config).map(as_site_nodes);
  if (!nodes) return nodes;
  std::erase_if(*nodes, [&](const SiteNode& node) {
    return partition_of_node(config, node.name) ||
           (!options.all && !contains(options.nodes, node.name));
  });
  for (const auto& name : options.nodes) {
    if (std::ranges::count(*nodes, name, &SiteNode::name) > 0) continue;
    return fail("'{}' is not one of the site's own nodes; --all lists them", one_line(name, 64));
  }
  return nodes;
}

Result<> print_classes(const Config& config, const ClassifyOptions& options) {
  const auto nodes = nodes_to_classify(config, options);
  if (!nodes) return tl::unexpected(nodes.error());
  auto rows = Json::array();
  Table table({"NODE", "CPUS", "GPUS", "CLASS"});
  for (const auto& node : *nodes) {
    const std::string name(classify_node(config, node));
    rows.push_back(
        {{"node", node.name}, {"cpus", node.cpus}, {"gpus", node.gpus}, {"class", name}});
    table.add({node.name, std::to_string(node.cpus), std::to_string(node.gpus), name});
  }
  if (options.json) {
    fmt::print("{}\n", dump_json(rows, 2));
  } else if (options.all || nodes->size() != 1) {
    fmt::print("{}", table.text());
  } else {
    fmt::print("{}\n", classify_node(config, nodes->front()));
  }
  return {};
}

}  // namespace

void add_classify(CLI::App& node) {
  auto [command, options] = add_command(
      node, "classify",
      "Name a node's class: mpi if it has the CPU count of the MPI pool, else gpu or cpu",
      "scapacity node classify --all", print_classes);
  auto* names =
      command.add_option("node", options.nodes, "Nodes as Slurm knows them; this host if none");
  command.add_flag("--all", options.all, "List all of the site's own nodes")->excludes(names);
  command.add_flag("--json", options.json, "Print JSON");
}

}  // namespace capacity::cli
