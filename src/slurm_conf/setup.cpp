#include "slurm_conf/setup.h"

#include <array>
#include <set>

#include "capacity/text.h"
#include "slurm_conf/disown.h"
#include "slurm_conf/gres.h"
#include "slurm_conf/live.h"

namespace capacity {
namespace {

// Fields that we write for some pools only. Where we no longer do, they are not the admin's.
constexpr std::array<std::string_view, 4> kOccasionalFields{"gres", "allowaccounts", "defcpupergpu",
                                                            "exclusiveuser"};

// One of the files beside slurm.conf.
struct SideFile {
  std::filesystem::path path;
  std::optional<std::string> before;
  Lines lines;
  BlockPlace place;

  FileChange change() const {
    const auto text = joined(lines);
    return {path, before,
            text.empty() && (place.new_file || !before) ? std::nullopt : std::optional(text)};
  }
  void add(const std::string& text) {
    add_block(lines, text, {place.new_file || !before, place.lines_after});
  }
};

// The site's files, with nothing of ours in them.
struct Site {
  ConfTree tree;
  Disowned old;
  SideFile own, gres, plugstack, config;
  std::map<std::string, std::string> devices;
};

Result<Site> read_site(const Config& config, const SiteFiles& files) {
  auto tree = ConfTree::load(files.slurm_conf, files.read, kOwnFile);
  if (!tree) return tl::unexpected(tree.error());
  Site site{std::move(*tree)};
  const bool included =
      std::ranges::count(site.tree.files(), site.tree.locate(kOwnFile), &ConfTree::File::path) > 0;
  site.old = disown_slurm_conf(site.tree, config);
  const auto plugstack = site.tree.value("PlugStackConfig");
  site.own.path = site.tree.locate(kOwnFile);
  site.gres.path = site.tree.locate("gres.conf");
  site.plugstack.path = site.tree.locate(plugstack.empty() ? "plugstack.conf" : plugstack);
  site.config.path = files.config;
  for (auto* file : {&site.own, &site.gres, &site.plugstack, &site.config}) {
    const auto text = files.read(file->path);
    if (!text) return tl::unexpected(text.error());
    file->before = *text;
    file->lines = logical_lines(text->value_or(""));
  }
  site.own.place.new_file = included || site.own.before.value_or("").starts_with(kOwnFileHeader);
  if (site.own.place.new_file) site.own.lines.clear();
  site.gres.place = disown_gres_conf(site.gres.lines, site.devices);
  site.plugstack.place = disown_plugstack_conf(site.plugstack.lines);
  return site;
}

// Ours first and slurm.conf last, so that it never names a file that is not there yet.
std::vector<FileChange> changes_of(Site& site) {
  std::vector<FileChange> changes{site.config.change(), site.own.change(), site.gres.change(),
                                  site.plugstack.change()};
  const auto& files = site.tree.files();
  for (auto file = files.rbegin(); file != files.rend(); ++file) {
    if (file->path != site.own.path)
      changes.push_back({file->path, file->before, joined(file->lines)});
  }
  std::erase_if(changes, [](const FileChange& change) { return change.before == change.after; });
  return changes;
}

// What slurmctld would show for the keys that our settings depend on.
LiveSlurm as_if_running(ConfTree& tree, const SlurmConf& conf) {
  LiveSlurm live{.has_gate_link = true};
  std::vector<std::string> keys{"PrologEpilogTimeout", "PrologTimeout", "AccountingStorageType"};
  for (const auto& setting : conf.settings) keys.push_back(setting.key);
  for (const auto& key : keys) {
    const auto value = tree.value(key);
    if (!value.empty() && lower(value) != "none") live.settings[key] = value;
  }
  live.settings["SLURM_CONF"] = tree.files().front().path;
  return live;
}

void name_previous_hooks(Site& site, const Config& config, const SlurmConf& conf, SetupPlan& plan) {
  auto toml = joined(site.config.lines);
  for (const auto& hook : kHooks) {
    const auto theirs = site.tree.value(hook.key);
    const auto& named = config.slurm.*hook.previous;
    if (theirs.empty() || theirs == named ||
        std::ranges::count(conf.settings, hook.key, &SlurmSetting::key) == 0)
      continue;
    if (named.empty()) {
      toml = with_slurm_key(toml, hook.previous_key, theirs);
    } else if (!site.old.edited_keys.contains(lower(hook.key))) {
      plan.notes.push_back(
          fmt::format("Your {} was {}, but ours will run {}, the {} of capacity.toml.", hook.key,
                      theirs, named, hook.previous_key));
    }
  }
  site.config.lines = {toml};
}

// The site's own lines are changed where they stand. The rest stay in `conf`, for our file.
void place_settings(ConfTree& tree, SlurmConf& conf) {
  // One line may hold several keys, and the marks go on only once all have been found.
  std::map<std::string*, std::vector<std::pair<FieldAt, std::string>>> edits;
  std::erase_if(conf.settings, [&](const SlurmSetting& setting) {
    const auto place = tree.find(setting.key);
    if (place.line == nullptr) return false;
    if (lower(place.field.value) != lower(setting.value))
      edits[place.line].emplace_back(place.field, setting.value);
    return true;
  });
  std::vector<std::string> own_nodes;
  for (auto* line : tree.lines()) {
    const auto fields = fields_of(*line);
    if (is_record(fields) && lower(fields.front().key) == "nodename" &&
        lower(fields.front().value) != "default")
      own_nodes.push_back(fields.front().value);
  }
  for (auto* line : tree.lines()) {
    const auto fields = fields_of(*line);
    const auto* nodes = is_record(fields) ? field_named(fields, "Nodes") : nullptr;
    if (nodes != nullptr && lower(nodes->value) == "all" && !conf.nodes.empty())
      edits[line].emplace_back(*nodes, join(own_nodes, ","));
  }
  for (auto& [line, fields] : edits) edit_fields(*line, std::move(fields));
}

// The GPU type that the nodes had is not the admin's, and may be wrong now.
void keep_added_features(ConfLine& nodes, const ConfLine& old, const std::string& listed) {
  const auto ours = nodes.get("Features");
  const auto gres = old.get("Gres");
  for (const auto feature : split(listed, ',')) {
    if (contains(split(ours, ','), feature) || gres.starts_with(fmt::format("gpu:{}:", feature)))
      continue;
    nodes.set("Features", fmt::format("{},{}", nodes.get("Features"), feature));
  }
}

void keep_added_fields(ConfLine& line, const Disowned& old) {
  const auto found = old.records.find(line_subject(line));
  if (found == old.records.end()) return;
  for (const auto& [key, value] : found->second.fields) {
    // Slurm takes this key with or without its last letter.
    if (lower(key).starts_with("feature")) {
      keep_added_features(line, found->second, value);
      continue;
    }
    const bool ours = contains(kOccasionalFields, lower(key)) ||
                      std::ranges::count(line.fields, lower(key), [](const ConfLine::Field& field) {
                        return lower(field.key);
                      }) > 0;
    if (lower(key) == "default") line.set("Default", value);
    if (!ours) line.set(key, contains(value, ' ') ? '"' + value + '"' : value);
  }
}

// Such a limit may be the admin's own edit, and without it a paid pool is more open than they
// think.
void note_lost_limits(const ConfLine& line, const Disowned& old, SetupPlan& plan) {
  const auto found = old.records.find(line_subject(line));
  if (found == old.records.end()) return;
  const auto name = line.get("PartitionName");
  for (const auto& [key, value] : found->second.fields) {
    if (lower(key) == "allowaccounts" && lower(value) != "all" &&
        line.get("AllowAccounts").empty()) {
      plan.harms.push_back(
          fmt::format("partition {} would lose AllowAccounts={}, and be open to every account. Set "
                      "allow_accounts in its pool",
                      name, value));
    }
    if (lower(key) == "qos" && lower(value) != line.get("QOS")) {
      plan.notes.push_back(
          line.get("QOS").empty()
              ? fmt::format("Partition {} keeps QOS={}, which capacity.toml does not name. Make it "
                            "the pool's qos, or take it out of {}.",
                            name, value, kOwnFile)
              : fmt::format(
                    "The QOS of {} goes from {} to {}. Give that the limits of the old one.", name,
                    value, line.get("QOS")));
    }
    if (lower(key) == "maxtime" && value != line.get("MaxTime")) {
      plan.notes.push_back(fmt::format(
          "MaxTime of {} follows from capacity.toml, and goes from {} to {}. For a shorter limit, "
          "give the pool a qos with MaxWall.",
          name, value, line.get("MaxTime")));
    }
  }
}

std::vector<std::string> partitions_lost(const Disowned& old, const std::vector<ConfLine>& kept) {
  std::vector<std::string> names;
  for (const auto& [subject, line] : old.records) {
    if (subject.starts_with("partitionname=") &&
        std::ranges::count(kept, subject, line_subject) == 0)
      names.push_back(line.fields.front().value);
  }
  return names;
}

// slurmctld dies of a second line for a name, though Slurm's commands read such a file.
Result<> refuse_taken_names(ConfTree& tree, const SlurmConf& conf, const SiteFiles& files) {
  std::set<std::string> ours;
  for (const auto& nodes : conf.nodes) ours.insert(line_subject(nodes.node));
  for (const auto& partition : conf.partitions) ours.insert(line_subject(partition));
  for (const auto* line : tree.lines()) {
    const auto fields = fields_of(*line);
    if (!is_record(fields)) continue;
    const auto& first = fields.front();
    if (!ours.contains(line_subject({{{first.key, first.value}}}))) continue;
    return fail("your line {}={} has a name that a pool needs; rename it, or the pool in {}",
                first.key, first.value, files.config.string());
  }
  return {};
}

std::string gres_block(const Site& site, const SlurmConf& conf, SetupPlan& plan) {
  const auto theirs = gres_lines(joined(site.gres.lines));
  if (std::ranges::any_of(theirs, [](const ConfLine& line) {
        return line.get("name") == "gpu" && line.get("nodename").empty();
      })) {
    plan.notes.emplace_back(
        "gres.conf has a Name=gpu line for all nodes, which would include ours. Give it a "
        "NodeName.");
  }
  std::string text;
  for (auto nodes : conf.nodes) {
    if (nodes.gpus == 0 || names_gpus_of(theirs, nodes)) continue;
    const auto subject = line_subject(nodes.node);
    const auto old = site.devices.find(subject.substr(subject.find('=') + 1));
    if (old != site.devices.end() && std::ssize(device_numbers(old->second)) == nodes.gpus)
      nodes.gres.set("File", old->second);
    text += nodes.gres.text() + '\n';
  }
  return text;
}

void note_what_is_left(ConfTree& tree, const Config& config, const SlurmConf& conf,
                       SetupPlan& plan) {
  auto& notes = plan.notes;
  if (tree.value("AccountingStorageType") != "accounting_storage/slurmdbd") {
    notes.emplace_back("Set up slurmdbd. Bills come from it, and so do the broker's rights.");
  }
  const auto lacks = [&](const char* key) { return tree.find(key).line == nullptr; };
  if (lower(tree.value("SelectTypeParameters")).find("_memory") == std::string::npos &&
      lacks("DefMemPerCPU") && lacks("DefMemPerNode") && lacks("DefMemPerGPU")) {
    notes.emplace_back(
        "Slurm will schedule memory. Set DefMemPerCPU, or each of your own jobs takes a whole "
        "node's.");
  }
  for (const auto& note : conf.notes) {
    if (note.find("Nodes=ALL") == std::string::npos) notes.push_back("Also, " + note);
  }
  if (conf.nodes.empty() || !config.slurm.configless) return;
  for (const auto* line : tree.lines()) {
    const auto name = included_by(*line);
    if (!contains(name, '/')) continue;
    notes.push_back(
        fmt::format("slurmctld hands cloud machines only files that are included by their bare "
                    "name. Put {} beside slurm.conf and include it so, or have it on the machines.",
                    name));
  }
}

}  // namespace

Result<SetupPlan> plan_setup(const Config& config, const SlurmSite& slurm_site,
                             const SiteFiles& files) {
  auto conf = make_slurm_conf(config, slurm_site);
  if (!conf) return tl::unexpected(conf.error());
  auto site = read_site(config, files);
  if (!site) return tl::unexpected(site.error());
  if (site->tree.value("ClusterName").empty()) {
    return fail(
        "{} sets no ClusterName, so slurmctld could not run on it; set SLURM_CONF to the file that "
        "it reads",
        files.slurm_conf.string());
  }
  if (!site->own.lines.empty()) {
    return fail("{} exists, and slurm.conf does not include it; move it away",
                site->own.path.string());
  }
  for (const auto& pool : config.pools) {
    if (!site->tree.has_partition(pool.name)) continue;
    return fail(
        "pool {} has the name of a partition of your own, whose jobs would go to the cloud; rename "
        "the pool in {}",
        pool.name, files.config.string());
  }
  if (auto free = refuse_taken_names(site->tree, *conf, files); !free)
    return tl::unexpected(free.error());
  SetupPlan plan{.nodes = conf->nodes,
                 .lost_partitions = partitions_lost(site->old, conf->partitions)};
  merge_settings(*conf, config, as_if_running(site->tree, *conf));
  plan.links_gate = std::ranges::count(conf->settings, site->tree.locate("capacity-gate").string(),
                                       &SlurmSetting::value) > 0;
  note_what_is_left(site->tree, config, *conf, plan);
  name_previous_hooks(*site, config, *conf, plan);
  place_settings(site->tree, *conf);
  for (auto& nodes : conf->nodes) keep_added_fields(nodes.node, site->old);
  for (auto& partition : conf->partitions) {
    note_lost_limits(partition, site->old, plan);
    keep_added_fields(partition, site->old);
  }
  conf->notes.clear();
  site->own.lines = {
      fmt::format("{} Of your edits, it keeps only\n# fields that you add to a node or partition "
                  "line, unless capacity.toml decides them.\n# Set other keys in slurm.conf.\n{}",
                  kOwnFileHeader, slurm_conf_text(*conf))};
  site->gres.add(gres_block(*site, *conf, plan));
  site->plugstack.add(plugstack_conf_text(*conf));
  add_block(site->tree.files().front().lines, fmt::format("Include {}\n", kOwnFile),
            site->old.include);
  plan.changes = changes_of(*site);
  return plan;
}

Result<SetupPlan> plan_undo(const Config& config, const SiteFiles& files) {
  return read_site(config, files).map([](Site site) {
    site.config.lines = {without_added_keys(joined(site.config.lines))};
    auto changes = changes_of(site);
    std::ranges::reverse(changes);
    return SetupPlan{.changes = std::move(changes),
                     .lost_partitions = partitions_lost(site.old, {})};
  });
}

std::vector<std::string> changed_lines(const FileChange& change) {
  const auto before = logical_lines(change.before.value_or(""));
  const auto after = logical_lines(change.after.value_or(""));
  std::map<std::string_view, int> gained;
  for (const auto& line : before) --gained[trim(line)];
  for (const auto& line : after) ++gained[trim(line)];
  std::vector<std::string> shown;
  auto old = before.begin();
  for (auto next = after.begin(); old != before.end() || next != after.end();) {
    if (old != before.end() && gained[trim(*old)] < 0) {
      ++gained[trim(*old)];
      shown.push_back(fmt::format("- {}", trim(*old++)));
    } else if (next != after.end() && gained[trim(*next)] > 0) {
      --gained[trim(*next)];
      shown.push_back(fmt::format("+ {}", trim(*next++)));
    } else {
      if (old != before.end()) ++old;
      if (next != after.end()) ++next;
    }
  }
  std::erase_if(shown, [](const std::string& line) { return line.size() == 2; });
  return shown;
}

}  // namespace capacity
