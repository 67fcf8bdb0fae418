#include "scapacity/scontrol.h"

#include <sys/stat.h>
#include <unistd.h>
#include <filesystem>

#include "capacity/text.h"
#include "slurm/release.h"
#include "system/files.h"
#include "system/process.h"

namespace capacity::cli {
namespace {

constexpr std::size_t kLargestSlurmFile = 16U << 20U;

// "gpu:a100:2(S:0,1),gpu:l4:1,shard:8" is 3.
int gpus_in_gres(std::string_view gres) {
  int gpus = 0;
  for (auto item : split(gres, ',')) {
    item = item.substr(0, item.find('('));
    if (!item.starts_with("gpu:")) continue;
    gpus += static_cast<int>(parse_count(item.substr(item.rfind(':') + 1)).value_or(1));
  }
  return gpus;
}

Result<std::vector<ConfLine>> show_all(const Config& config, const std::string& what,
                                       std::string_view first_key) {
  return run_slurm(config, "scontrol", {"--all", "--oneliner", "show", what})
      .map([&](const std::string& text) { return parse_live_records(text, first_key); });
}

}  // namespace

Result<std::string> run_slurm(const Config& config, const std::string& program, Command arguments) {
  std::filesystem::path path = config.slurm.scontrol;
  if (program != "scontrol") path.replace_filename(program);
  arguments.insert(arguments.begin(), path);
  const auto ran = run_program(arguments, {.environment = {{"SLURM_TIME_FORMAT", "%s"}}});
  if (!ran) return fail("{}; install Slurm's commands, or set scontrol in [slurm]", ran.error());
  if (ran->status != 0) {
    return fail("{} failed: {}", program, one_line(trim(ran->errors + ran->output), 1000));
  }
  return ran->output;
}

Result<std::vector<ConfLine>> show_nodes(const Config& config) {
  return show_all(config, "nodes", "NodeName=");
}

std::vector<SiteNode> as_site_nodes(const std::vector<ConfLine>& nodes) {
  std::vector<SiteNode> shapes;
  shapes.reserve(nodes.size());
  for (const auto& node : nodes) {
    shapes.push_back({node.get("NodeName"),
                      static_cast<int>(parse_count(node.get("CPUTot")).value_or(0)),
                      gpus_in_gres(node.get("Gres"))});
  }
  return shapes;
}

Result<LiveSlurm> read_live_slurm(const Config& config) {
  const auto settings = run_slurm(config, "scontrol", {"show", "config"});
  if (!settings) return tl::unexpected(settings.error());
  auto partitions = show_all(config, "partitions", "PartitionName=");
  auto nodes = show_nodes(config);
  if (!partitions || !nodes) return tl::unexpected(nodes ? partitions.error() : nodes.error());
  LiveSlurm live{parse_live_settings(*settings), std::move(*partitions), std::move(*nodes)};
  const char* own_conf = std::getenv("SLURM_CONF");
  std::filesystem::path conf = own_conf != nullptr ? own_conf : live.setting("SLURM_CONF");
  live.gres_conf = read_file(conf.replace_filename("gres.conf")).value_or("");
  struct stat gres {};
  const auto started = parse_count(live.setting("BOOT_TIME"));
  live.gres_conf_is_newer = stat(conf.c_str(), &gres) == 0 && started && gres.st_mtime > *started;
  live.has_gate_link = access(conf.replace_filename("capacity-gate").c_str(), X_OK) == 0;
  live.has_our_options =
      run_slurm(config, "sbatch", {"--help"}).value_or("").find("--capacity-mode") !=
      std::string::npos;
  return live;
}

std::vector<ConfLine> show_users(const Config& config, const std::string& name) {
  Command arguments{"--oneliner", "show", "assoc_mgr", "flags=users"};
  if (!name.empty()) arguments.push_back("users=" + name);
  return parse_live_records(run_slurm(config, "scontrol", arguments).value_or(""), "UserName=");
}

Command command_for_rights(const Config& config, const LiveSlurm& live) {
  const auto& user = config.broker.user;
  if (user == "root" || live.setting("SlurmUser").starts_with(user + '(')) return {};
  const auto users = show_users(config, user);
  if (users.empty()) return {"add", "user", user, "account=root", "adminlevel=Administrator"};
  if (users.front().get("AdminLevel") == "Administrator") return {};
  return {"modify", "user", user, "set", "adminlevel=Administrator"};
}

std::filesystem::path slurm_conf_path() {
  const char* named = std::getenv("SLURM_CONF");
  return std::filesystem::absolute(named != nullptr ? named : "/etc/slurm/slurm.conf");
}

Result<std::optional<std::string>> read_if_there(const std::filesystem::path& path) {
  if (access(path.c_str(), F_OK) != 0 && errno == ENOENT) return std::nullopt;
  return read_file(path, kLargestSlurmFile).map([](std::string text) {
    return std::optional(std::move(text));
  });
}

SlurmSite this_site(const LiveSlurm* live) {
  const auto programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  return {.program_dir = programs,
          .plugin_dir = programs.parent_path() / "lib/slurm-capacity",
          .slurm_plugin_dir = CAPACITY_SLURM_PLUGIN_DIR,
          .release = slurm_release(),
          .nodes = live != nullptr ? as_site_nodes(live->nodes) : std::vector<SiteNode>()};
}

}  // namespace capacity::cli
