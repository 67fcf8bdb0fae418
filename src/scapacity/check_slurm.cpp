#include <filesystem>

#include "api/bulletin.h"
#include "capacity/text.h"
#include "scapacity/checks.h"
#include "scapacity/plugin_file.h"
#include "scapacity/scontrol.h"
#include "system/files.h"
#include "system/network.h"

namespace capacity::cli {
namespace {

namespace fs = std::filesystem;

void check_settings(const Config& config, const LiveSlurm& live, Findings& findings) {
  auto conf = make_slurm_conf(config, this_site(&live));
  if (!conf) return findings.error("slurm", conf.error(), "correct capacity.toml");
  const auto changes = fit_to_live(*conf, config, live);
  for (const auto& change : changes) {
    const auto what = change.now.empty()
                          ? fmt::format("{} lacks {}", change.file,
                                        change.wanted.substr(0, change.wanted.find(" State=")))
                          : fmt::format("{} has {}", change.file, change.now);
    findings.add("slurm",
                 {change.required ? Finding::Level::kError : Finding::Level::kWarning,
                  what + ". " + change.why,
                  change.wanted.empty() ? "take that line out"
                  : change.now.empty()  ? "`scapacity setup` adds it; then restart slurmctld"
                                        : "make it " + change.wanted});
  }
  if (live.gres_conf_is_newer) {
    findings.warn("slurm",
                  "gres.conf has changed since slurmctld started, and jobs get no GPUs on nodes "
                  "that it lacked then",
                  "restart slurmctld");
  }
  if (changes.empty()) {
    findings.ok("slurm",
                "its plugins, hooks, timeouts, GPU accounting, nodes and partitions are as the "
                "config implies");
  }
}

// A job_submit plugin must be of slurmctld's very release, and a SPANK plugin of the same series.
void check_plugin(const fs::path& plugin, const std::string& release, std::string_view whose,
                  std::string_view harm, Findings& findings) {
  constexpr auto kFix =
      "install the packages that were built for that release, or build again against it";
  const auto version = plugin_version(plugin);
  if (!version) return findings.error("plugins", version.error(), kFix);
  const auto series = fmt::format("{}.{:02}.", *version >> 16U, (*version >> 8U) & 0xffU);
  const auto built_for = series + std::to_string(*version & 0xffU);
  const bool exact = plugin.filename().string().starts_with("job_submit");
  const auto what =
      fmt::format("{} is for Slurm {}, and {} is {}", plugin.string(), built_for, whose, release);
  if (exact ? release.substr(0, release.find('-')) == built_for : release.starts_with(series)) {
    return findings.ok("plugins", what);
  }
  findings.error("plugins", fmt::format("{}, so {}", what, harm), kFix);
}

// After an upgrade that is not the release that runs, and the next restart is what would fail.
std::string installed_release(const Config& config, const LiveSlurm& live) {
  const auto said = run_slurm(config, "scontrol", {"--version"}).value_or("");
  const auto line = trim(said);
  return line.empty() ? live.setting("SLURM_VERSION")
                      : std::string(line.substr(line.rfind(' ') + 1));
}

void check_bulletin(const Config& config, Findings& findings) {
  const auto text = read_file(config.broker.bulletin, kLargestBulletin);
  if (text && parse_bulletin(*text)) return;
  findings.warn(
      "plugins",
      fmt::format("{}, so if slurmctld runs here, sbatch shows no pauses{}",
                  text ? config.broker.bulletin + " is no bulletin" : text.error(),
                  needs_classes(config.billing) ? ", and quotes for the dearest class" : ""),
      "start the broker, and set bulletin in [broker] to a file that it can write and "
      "slurmctld can read");
}

void check_plugins(const Config& config, const LiveSlurm& live, Findings& findings) {
  const auto own = this_site(nullptr).plugin_dir;
  const auto installed = installed_release(config, live);
  const auto folders = live.setting("PluginDir") + ':' + own;
  // Only the controller needs it, so on another host its absence says nothing.
  for (const auto folder : split(folders, ':')) {
    const auto plugin = fs::path(folder) / "job_submit_capacity.so";
    if (std::error_code error; !fs::exists(plugin, error)) continue;
    check_plugin(plugin, installed, "this host's Slurm", "slurmctld would not start here",
                 findings);
    check_bulletin(config, findings);
    break;
  }
  check_plugin(fs::path(own) / "spank_capacity.so", installed, "this host's Slurm",
               "our options and the meter do not load", findings);
  if (const auto running = live.setting("SLURM_VERSION"); running != installed) {
    findings.warn("plugins",
                  fmt::format("slurmctld runs {}, and this host has {}", running, installed),
                  "run this check on the controller before you next restart slurmctld");
  }
}

void check_rights(const Config& config, const LiveSlurm& live, Findings& findings) {
  const auto& user = config.broker.user;
  const auto slurm_user = live.setting("SlurmUser");
  if (user == "root" || slurm_user.starts_with(user + '(')) {
    return findings.warn("broker",
                         fmt::format("it runs as {}, who has far more rights than it needs", user),
                         "give it a user of its own in [broker]");
  }
  const auto needed = command_for_rights(config, live);
  if (needed.empty()) {
    return findings.ok("broker", fmt::format("its user {} is a Slurm administrator", user));
  }
  // Slurm may hide other users from us, and the broker reports a lack of rights too.
  if (needed.front() == "add" &&
      lower(live.setting("PrivateData")).find("user") != std::string::npos)
    return;
  findings.error("broker", fmt::format("its user {} is not a Slurm administrator", user),
                 "sacctmgr " + join(needed, " "));
}

void check_reach(const Config& config, const LiveSlurm& live, Findings& findings) {
  const bool on_one_host = live.setting("SlurmctldHost").find("(127.") != std::string::npos;
  const auto addresses = addresses_of(config.broker.host);
  if (config.clouds.empty() || on_one_host || addresses.empty() || !is_loopback(addresses.front()))
    return;
  findings.error(
      "broker",
      fmt::format("its host {} is a loopback address here, so no machine could join",
                  config.broker.host),
      "set host in [broker] to an address that cloud machines reach, and restart capacityd");
}

}  // namespace

void check_slurm(const Config& config, Findings& findings) {
  const auto live = read_live_slurm(config);
  if (!live) return findings.error("slurm", live.error(), "start slurmctld, and check SLURM_CONF");
  check_settings(config, *live, findings);
  check_plugins(config, *live, findings);
  check_rights(config, *live, findings);
  check_reach(config, *live, findings);
  check_accounts(config, *live, findings);
  check_user_caps(config, *live, findings);
  check_bursts(config, *live, findings);
}

}  // namespace capacity::cli
