#include "capacity/slurm_conf.h"

#include <filesystem>

#include "capacity/text.h"
#include "cli/command.h"
#include "cli/site_nodes.h"
#include "common/files.h"
#include "slurm_release/release.h"

namespace capacity::cli {
namespace {

struct SlurmConfOptions {
  std::string file;
};

SlurmSite this_site(const Config& config) {
  const auto programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  SlurmSite site{.program_dir = programs,
                 .plugin_dir = programs.parent_path() / "lib/slurm-capacity",
                 .slurm_plugin_dir = CAPACITY_SLURM_PLUGIN_DIR,
                 .release = slurm_release()};
  if (std::ranges::all_of(config.pools, [](const Pool& pool) { return pool.nodes.empty(); })) {
    return site;
  }
  const auto nodes = ask_slurm_for_nodes();
  if (nodes) {
    site.nodes = *nodes;
  } else {
    fmt::print(stderr, "scapacity: taking every listed node to fit its pool, since {}\n",
               nodes.error());
  }
  return site;
}

std::string as_comment(std::string_view file, const std::string& lines) {
  if (lines.empty()) return "";
  auto text = fmt::format("\n# For {0} (scapacity slurm-conf {0}):\n", file);
  for (const auto line : split(trim(lines), '\n')) text += fmt::format("#   {}\n", line);
  return text;
}

Result<> print_slurm_conf(const Config& config, const SlurmConfOptions& options) {
  const auto site = this_site(config);
  auto conf = make_slurm_conf(config, site);
  if (!conf) return tl::unexpected(conf.error());
  if (config_path() != "/etc/slurm/capacity.toml") {
    conf->notes.push_back(fmt::format(
        "Slurm does not tell the gate where its config is. Unless that is in /etc/slurm, put "
        "capacity.toml and a link to {}/capacity-gate beside slurm.conf, and name the link as "
        "PrologSlurmctld.",
        site.program_dir));
  }
  const auto gres = gres_conf_text(*conf);
  const auto plugstack = plugstack_conf_text(*conf);
  if (options.file == "gres.conf") {
    fmt::print("{}", gres);
  } else if (options.file == "plugstack.conf") {
    fmt::print("{}", plugstack);
  } else {
    fmt::print("{}{}{}", slurm_conf_text(*conf), as_comment("gres.conf", gres),
               as_comment("plugstack.conf", plugstack));
  }
  return {};
}

}  // namespace

void add_slurm_conf(CLI::App& app) {
  auto [command, options] =
      add_command(app, "slurm-conf", "Print the lines for Slurm's files that the config implies",
                  "scapacity slurm-conf gres.conf >> /etc/slurm/gres.conf", print_slurm_conf);
  command.add_option("file", options.file, "Which file's lines; slurm.conf if not given")
      ->check(CLI::IsMember({"slurm.conf", "gres.conf", "plugstack.conf"}));
}

}  // namespace capacity::cli
