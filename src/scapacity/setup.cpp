#include "slurm_conf/setup.h"

#include <sys/stat.h>

#include "capacity/text.h"
#include "config/load.h"
#include "providers/kinds.h"
#include "scapacity/colour.h"
#include "scapacity/command.h"
#include "scapacity/qos.h"
#include "scapacity/restart.h"
#include "scapacity/scontrol.h"
#include "slurm_conf/harm.h"
#include "system/clock.h"
#include "system/files.h"

namespace capacity::cli {
namespace {

namespace fs = std::filesystem;

struct SetupOptions {
  bool apply = false;
  bool undo = false;
  bool restart = false;
  bool force = false;
};

// All that a run of the command would do, but for restarts.
struct Work {
  SetupPlan plan;
  fs::path gate_link;  // to make or, when undoing, to remove; empty if it is right as it is
  Command rights;      // for sacctmgr
  bool slurm_is_behind = false;  // slurmctld has not read what its files say already

  bool changes_slurm() const {
    return std::ranges::any_of(
        plan.changes, [](const FileChange& change) { return change.path != config_path(); });
  }
  bool needs_restart() const { return changes_slurm() || slurm_is_behind; }
  bool is_empty() const { return plan.changes.empty() && gate_link.empty() && rights.empty(); }
};

Result<Work> plan_work(const Config& config, const Result<LiveSlurm>& live, bool undo) {
  const auto site = this_site(live ? &*live : nullptr);
  if (!undo && !live &&
      std::ranges::any_of(config.pools, [](const Pool& pool) { return !pool.nodes.empty(); })) {
    return fail("a pool lists the site's own nodes, so slurmctld must answer: {}", live.error());
  }
  const SiteFiles files{slurm_conf_path(), config_path(), read_if_there};
  auto plan = undo ? plan_undo(config, files) : plan_setup(config, site, files);
  if (!plan) return tl::unexpected(plan.error());
  Work work{std::move(*plan)};
  const auto link = slurm_conf_path().replace_filename("capacity-gate");
  std::error_code error;
  if (undo ? fs::is_symlink(link, error) : work.plan.links_gate && !fs::exists(link, error))
    work.gate_link = link;
  for (const auto& change : work.plan.changes) {
    if (undo || change.path != files.config) continue;
    const auto parsed =
        parse_config(change.after.value_or(""), files.config.string(), cloud_kinds());
    if (!parsed)
      return fail("cannot name your own hooks in {}; write its slurm table under a [slurm] header",
                  files.config.string());
  }
  if (!live) {
    work.slurm_is_behind = true;
  } else if (undo) {
    work.slurm_is_behind = contains(split(live->setting("JobSubmitPlugins"), ','), "capacity");
  } else {
    work.rights = command_for_rights(config, *live);
    auto conf = make_slurm_conf(config, site).value_or(SlurmConf{});
    work.slurm_is_behind = live->gres_conf_is_newer || !fit_to_live(conf, config, *live).empty();
  }
  return work;
}

void show_work(const Work& work, bool undo) {
  for (const auto& change : work.plan.changes) {
    fmt::print("{}{}\n", coloured(change.path.string(), Colour::kBold),
               !change.before  ? " (new)"
               : !change.after ? " (removed)"
                               : "");
    for (const auto& line : change.after ? changed_lines(change) : std::vector<std::string>()) {
      fmt::print("{}\n", coloured(one_line(line, 1000),
                                  line.starts_with('+') ? Colour::kGreen : Colour::kRed));
    }
    fmt::print("\n");
  }
  if (!work.gate_link.empty())
    fmt::print("{} ({})\n\n", coloured(work.gate_link.string(), Colour::kBold),
               undo ? "removed" : "new link");
  if (!work.rights.empty())
    fmt::print("{}\n+ sacctmgr {}\n\n", coloured("Slurm's database", Colour::kBold),
               join(work.rights, " "));
  for (const auto& note : work.plan.notes)
    fmt::print("{} {}\n", coloured("To do:", Colour::kYellow), note);
}

Result<> put(const fs::path& path, const std::optional<std::string>& text) {
  if (text) return replace_file(path, *text);
  std::error_code error;
  fs::remove(path, error);
  return error ? fail("cannot remove {}: {}", path.string(), error.message()) : Result<>();
}

// The names do not end in .conf, so that nothing takes them for Slurm's own.
Result<std::string> back_up(const std::vector<FileChange>& changes) {
  auto stamp = format_time(wall_clock());
  std::erase_if(stamp, [](char c) { return c == '-' || c == ':'; });
  std::error_code error;
  const auto is_taken = [&](const FileChange& change) {
    return fs::exists(change.path.string() + ".before-" + stamp, error);
  };
  while (std::ranges::any_of(changes, is_taken)) stamp += '+';
  for (const auto& change : changes) {
    if (change.before &&
        !fs::copy_file(change.path, change.path.string() + ".before-" + stamp, error)) {
      return fail("cannot back up {}: {}; run this as root", change.path.string(), error.message());
    }
  }
  return ".before-" + stamp;
}

// This question needs no slurmctld, so it fails only on the files.
Result<> slurm_reads_files(const Config& config) {
  const auto answer = run_slurm(config, "scontrol", {"show", "hostnames", "n1"});
  return answer ? Result<>() : fail("Slurm cannot read its files: {}", answer.error());
}

// All of them or none, and none if Slurm cannot read the result.
Result<> write_changes(const Config& config, const std::vector<FileChange>& changes, bool undo) {
  if (changes.empty()) return {};
  // A fault that is there already must not stand in the way of going back.
  const bool must_read = !undo || slurm_reads_files(config).has_value();
  const auto suffix = back_up(changes);
  if (!suffix) return fail("{}. Nothing was changed", suffix.error());
  Result<> done;
  for (const auto& change : changes)
    done = done.and_then([&] { return put(change.path, change.after); });
  if (done && must_read) done = slurm_reads_files(config);
  if (done) {
    fmt::print("Changed {}. The old ones are beside them, as NAME{}\n",
               counted(std::ssize(changes), "file"), *suffix);
    return {};
  }
  for (auto change = changes.rbegin(); change != changes.rend(); ++change)
    static_cast<void>(put(change->path, change->before));
  return fail("{}. The files were put back as they were", done.error());
}

Result<> carry_out(const Config& config, const Work& work, bool undo) {
  if (auto written = write_changes(config, work.plan.changes, undo); !written) return written;
  if (!work.gate_link.empty()) {
    std::error_code error;
    fs::remove(work.gate_link, error);
    if (!undo)
      fs::create_symlink(fs::path(this_site(nullptr).program_dir) / "capacity-gate", work.gate_link,
                         error);
    if (error) return fail("cannot change {}: {}", work.gate_link.string(), error.message());
  }
  if (work.rights.empty()) return {};
  auto words = work.rights;
  words.insert(words.begin(), "--immediate");
  const auto granted = run_slurm(config, "sacctmgr", words);
  return granted ? Result<>() : fail("{}; mend that, and run this again", granted.error());
}

bool drops_node_lines(const SetupPlan& plan) {
  return std::ranges::any_of(plan.changes, [](const FileChange& change) {
    return std::ranges::any_of(changed_lines(change), [](const std::string& line) {
      return lower(line).starts_with("- nodename=");
    });
  });
}

// Empty if there is none.
std::string harm_of(const Config& config, const Work& work, const Result<LiveSlurm>& live,
                    bool undo) {
  auto harms = work.plan.harms;
  if (live && work.needs_restart()) {
    harms.push_back(harm_of_restart(*live, work.plan.nodes, !undo));
    if (config.slurm.configless) harms.push_back(harm_to_first_images(*live));
  }
  auto jobs = live.map([](const LiveSlurm&) { return std::string(); });
  if (live && !work.plan.lost_partitions.empty())
    jobs = run_slurm(config, "squeue",
                     {"--all", "--noheader", "--states=PD,CF,R,S", "--format=%i %P"});
  if (jobs) {
    harms.push_back(harm_of_losing(work.plan.lost_partitions, *jobs));
  } else if (!work.plan.lost_partitions.empty() || drops_node_lines(work.plan)) {
    const auto read = slurm_reads_files(config);
    harms.push_back(
        fmt::format("nodes or partitions would go or change, and it is not known whether they have "
                    "jobs: {}. Mend that",
                    read ? jobs.error() : read.error()));
  }
  // All are told at once, since --force overrules them all.
  std::erase(harms, "");
  return join(harms, ". Also, ");
}

Result<> run_setup(const SetupOptions& options) {
  // Going back must work also when it is the config that is broken.
  auto config = load_config();
  if (!config && !options.undo) return tl::unexpected(config.error());
  if (!config) config = Config{};
  const auto live = read_live_slurm(*config);
  const auto work = plan_work(*config, live, options.undo);
  if (!work) return tl::unexpected(work.error());
  show_work(*work, options.undo);
  if (work->is_empty())
    fmt::print("Slurm's files {}.\n",
               options.undo ? "hold nothing of ours" : "have all that capacity.toml implies");

  // Not even --force goes on, since the cluster would be down.
  if (const auto known = options.undo ? Result<>() : require_qos(*config); !known)
    return fail("nothing was changed: {}", known.error());
  const bool needs_restart = work->needs_restart();
  if (const auto harm = harm_of(*config, *work, live, options.undo);
      !harm.empty() && !options.force)
    return fail("nothing was changed: {}, or add --force", harm);
  if (options.apply) {
    if (auto done = carry_out(*config, *work, options.undo); !done) return done;
  } else if (!work->is_empty()) {
    fmt::print("Nothing was changed. Add --apply to make these changes.\n");
  }
  if (const auto read = slurm_reads_files(*config); !read)
    return fail("{}. Mend that before slurmctld is restarted", read.error());
  if (!live && !options.undo)
    fmt::print(
        "slurmctld does not answer. Run this again when it does, to give the broker its rights.\n");
  if (options.restart) {
    const auto restarted = options.undo ? stop_our_units() : Result<>();
    auto done =
        restarted.and_then([&] { return needs_restart ? restart_slurm(*config) : Result<>(); })
            .and_then([&] { return options.undo ? Result<>() : start_broker(*config); });
    if (!done) return done;
  } else if (needs_restart) {
    fmt::print("{} must be restarted{}; --restart does that on this host.\n",
               options.apply || work->is_empty() ? "slurmctld" : "Then slurmctld",
               options.undo ? ", and capacityd stopped" : ", and capacityd running");
  }
  if (work->changes_slurm()) {
    fmt::print("Your other hosts need the same files, and their slurmds a restart.{}\n",
               options.undo ? "" : " A configless image needs nothing.");
  }
  return {};
}

}  // namespace

void add_setup(CLI::App& app) {
  const auto options = std::make_shared<SetupOptions>();
  auto& command = add_plain_command(
      app, "setup", "Show, make or undo the changes to Slurm's files that the config implies",
      "scapacity setup\n  sudo scapacity setup --apply --restart",
      [options] { return run_setup(*options); });
  auto* apply = command.add_flag(
      "--apply", options->apply,
      "Make the changes, with a backup of each file; without it they are only shown");
  command.add_flag("--undo", options->undo, "Take all of ours out of the files instead");
  command
      .add_flag("--restart", options->restart,
                "Also restart Slurm on this host if it needs that, and start the broker; with "
                "--undo, stop it")
      ->needs(apply);
  command.add_flag("--force", options->force,
                   "Go on even if that would end jobs, or open a pool to all accounts");
}

}  // namespace capacity::cli
