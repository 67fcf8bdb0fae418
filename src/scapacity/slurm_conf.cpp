#include "slurm_conf/slurm_conf.h"

#include "capacity/text.h"
#include "scapacity/colour.h"
#include "scapacity/command.h"
#include "scapacity/qos.h"
#include "scapacity/scontrol.h"
#include "system/files.h"

namespace capacity::cli {
namespace {

struct SlurmConfOptions {
  std::string file;
  bool diff = false;
};

std::string as_comment(std::string_view heading, const std::string& lines) {
  if (lines.empty()) return "";
  auto text = fmt::format("\n# For {}:\n", heading);
  for (const auto line : split(trim(lines), '\n')) text += fmt::format("#   {}\n", line);
  return text;
}

void print_changes(const std::vector<SlurmChange>& changes, const std::vector<std::string>& notes) {
  if (changes.empty())
    return fmt::print("Slurm's running config has all that capacity.toml implies.\n");
  std::string file;
  for (const auto& change : changes) {
    if (change.file != file)
      fmt::print("{}{}\n", file.empty() ? "" : "\n", coloured(change.file, Colour::kBold));
    file = change.file;
    fmt::print("  # {}\n", change.why);
    if (!change.now.empty()) fmt::print("{}\n", coloured("- " + change.now, Colour::kRed));
    if (!change.wanted.empty()) fmt::print("{}\n", coloured("+ " + change.wanted, Colour::kGreen));
  }
  fmt::print("\n");
  for (const auto& note : notes) fmt::print("Also, {}\n", note);
  fmt::print("Then restart slurmctld and the slurmds.\n");
}

// Whoever saves the output unread would otherwise lose their own hooks without a word.
void add_chaining_notes(SlurmConf& conf, const std::vector<SlurmChange>& changes) {
  for (const auto& change : changes) {
    if (change.file.ends_with(".conf")) continue;
    conf.notes.push_back(
        fmt::format("first, for {}: {}  ({})", change.file, change.wanted, change.why));
    fmt::print(stderr, "scapacity: {}\n", conf.notes.back());
  }
}

Result<> print_slurm_conf(const Config& config, const SlurmConfOptions& options) {
  const auto live = read_live_slurm(config);
  if (!live && options.diff) return fail("cannot read Slurm's running config: {}", live.error());
  const auto site = this_site(live ? &*live : nullptr);
  auto conf = make_slurm_conf(config, site);
  if (!conf) return tl::unexpected(conf.error());
  const auto gres = gres_conf_text(*conf);
  const auto plugstack = plugstack_conf_text(*conf);
  if (options.file == "gres.conf" || options.file == "plugstack.conf") {
    fmt::print("{}", options.file == "gres.conf" ? gres : plugstack);
    return {};
  }
  if (const auto known = require_qos(config); !known) {
    conf->notes.push_back("mind this: " + known.error());
    fmt::print(stderr, "scapacity: {}\n", known.error());
  }
  if (!live && config_path() != "/etc/slurm/capacity.toml") {
    conf->notes.push_back(fmt::format(
        "unless slurm.conf and capacity.toml are in /etc/slurm, put capacity.toml and a link to "
        "{}/capacity-gate beside slurm.conf, and name the link as PrologSlurmctld.",
        site.program_dir));
  }
  if (live) {
    const auto changes = fit_to_live(*conf, config, *live);
    if (std::ranges::any_of(changes,
                            [](const SlurmChange& change) { return !change.now.empty(); })) {
      conf->notes.emplace_back(
          "keep one line for each key: Slurm takes the last, and complains of the others.");
    }
    if (options.diff) {
      print_changes(changes, conf->notes);
      return {};
    }
    add_chaining_notes(*conf, changes);
  } else {
    fmt::print(stderr, "scapacity: these lines lack your own values, since {}\n", live.error());
  }
  fmt::print("{}{}{}", slurm_conf_text(*conf), as_comment("gres.conf", gres),
             as_comment("plugstack.conf", plugstack));
  return {};
}

}  // namespace

void add_slurm_conf(CLI::App& app) {
  auto [command, options] = add_command(
      app, "slurm-conf",
      "Print the lines for Slurm's files that the config implies, merged with those in force",
      "scapacity slurm-conf --diff\n  scapacity slurm-conf > /etc/slurm/capacity.conf",
      print_slurm_conf);
  auto* file =
      command.add_option("file", options.file, "Which file's lines; slurm.conf if not given")
          ->check(CLI::IsMember({"slurm.conf", "gres.conf", "plugstack.conf"}));
  command.add_flag("--diff", options.diff, "Show only what must change, in every file")
      ->excludes(file);
}

}  // namespace capacity::cli
