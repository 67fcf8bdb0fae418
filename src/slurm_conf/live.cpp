#include "slurm_conf/live.h"

#include <algorithm>
#include <array>
#include <set>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "config/values.h"
#include "slurm_conf/gres.h"

namespace capacity {
namespace {

using Changes = std::vector<SlurmChange>;
using Items = std::vector<std::string>;

constexpr std::int64_t kSlurmUnset = 65534;
constexpr std::array<std::string_view, 8> kOnlyAdvised{
    "EpilogSlurmctld", "PluginDir", "PrologSlurmctld", "ResumeRate",
    "SuspendRate",     "TreeWidth", "ResumeTimeout",   "SelectTypeParameters"};

Items items_of(std::string_view list, char separator = ',') {
  const auto parts = split(list, separator);
  return {parts.begin(), parts.end()};
}

std::set<std::string> as_set(std::string_view list) {
  const auto items = items_of(lower(list));
  return {items.begin(), items.end()};
}

// "300 nodes/min" is 300.
std::optional<std::int64_t> leading_count(std::string_view text) {
  return parse_count(text.substr(0, text.find(' ')));
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// Ours go last, in place of the site's items of the same name. The site's order is otherwise kept.
std::string merged_list(const std::string& now, const std::string& ours, bool ours_last) {
  const auto name_of = [](const std::string& item) {
    return lower(item.substr(0, item.find('=')));
  };
  auto items = items_of(now);
  for (const auto& item : items_of(ours)) {
    if (!ours_last && as_set(now).contains(lower(item))) continue;
    std::erase_if(items, [&](const std::string& old) { return name_of(old) == name_of(item); });
    items.push_back(item);
  }
  return join(items, ",");
}

std::string with_memory(const std::string& now, const std::string& ours) {
  auto items = items_of(now);
  std::erase_if(items, [](const std::string& item) { return lower(item) == "cr_memory"; });
  if (lower(join(items, ",")).find("_memory") != std::string::npos) return now;
  const auto unit = std::ranges::find_if(items, [](const std::string& item) {
    return as_set("cr_cpu,cr_core,cr_socket").contains(lower(item));
  });
  if (unit == items.end()) return merged_list(join(items, ","), ours, false);
  *unit += "_MEMORY";
  return join(items, ",");
}

// The value that serves both the site and us. It is `now` if that already does.
std::string merged_value(const SlurmSetting& setting, const std::string& now,
                         const LiveSlurm& live) {
  const auto& key = setting.key;
  if (now.empty()) return setting.value;
  if (key == "EpilogSlurmctld") return now;
  if (key == "SlurmctldParameters") {
    // With cloud_dns, Slurm would look up our nodes' names and not use the addresses that we set.
    auto items = items_of(now);
    std::erase_if(items, [](const std::string& item) { return lower(item) == "cloud_dns"; });
    return merged_list(join(items, ","), setting.value, false);
  }
  if (setting.is_list) return merged_list(now, setting.value, key == "JobSubmitPlugins");
  if (key == "SelectTypeParameters") return with_memory(now, setting.value);
  if (key == "PluginDir") {
    const auto ours = items_of(setting.value, ':').back();
    const bool loaded = as_set(live.setting("JobSubmitPlugins")).contains("capacity");
    return loaded || contains(items_of(now, ':'), ours) ? now : now + ':' + ours;
  }
  // A link to one of our hooks is as good as the hook.
  const bool must_be_link = key == "PrologSlurmctld" && live.has_gate_link;
  if (!must_be_link && setting.value.starts_with('/') && file_name(now) == file_name(setting.value))
    return now;
  if (key == "ResumeTimeout" && leading_count(now) > leading_count(setting.value)) return now;
  return setting.value;
}

// Every PrologSlurmctld, of which newer releases take several.
Items live_prologs(const LiveSlurm& live) {
  Items prologs;
  for (const auto& [key, value] : live.settings) {
    if (key.starts_with("PrologSlurmctld")) prologs.push_back(value);
  }
  return prologs;
}

// Slurm tells a prolog nothing of where its files are, so the gate looks beside itself.
void place_gate(SlurmSetting& gate, const LiveSlurm& live, Changes& changes) {
  const auto conf = live.setting("SLURM_CONF");
  const auto link = conf.substr(0, conf.rfind('/') + 1) + "capacity-gate";
  if (link == "/etc/slurm/capacity-gate") return;
  if (live.has_gate_link || contains(live_prologs(live), link)) {
    gate.value = link;
    return;
  }
  changes.push_back(
      {"the controller", "", fmt::format("ln -s {} {}", gate.value, link),
       "Outside /etc/slurm, the gate finds capacity.toml only through a link beside it. "
       "Then run slurm-conf again."});
}

// The gate is left out where Slurm would end it, or where it cannot stand in for the site's prolog.
void settle_gate(SlurmConf& conf, const Config& config, const LiveSlurm& live, Changes& changes) {
  const auto setting = std::ranges::find(conf.settings, "PrologSlurmctld", &SlurmSetting::key);
  if (setting == conf.settings.end()) return;
  const auto prologs = live_prologs(live);
  const auto gate = std::ranges::find(prologs, file_name(setting->value), file_name);
  const auto limit = leading_count(live.setting(
      live.settings.contains("PrologTimeout") ? "PrologTimeout" : "PrologEpilogTimeout"));
  if (limit > 0 && limit < kSlurmUnset) {
    const auto why = fmt::format(
        "Slurm ends a prolog after {} s, which would requeue a job that waits longer for machines. "
        "Without the gate, jobs start up to 30 s later and srun is not told why it waits.",
        *limit);
    conf.notes.push_back("leave PrologSlurmctld as you had it. " + why);
    if (gate != prologs.end())
      changes.push_back({"slurm.conf", "PrologSlurmctld=" + *gate, "", why});
    conf.settings.erase(setting);
    return;
  }
  place_gate(*setting, live, changes);
  if (prologs.size() > 1) {
    conf.notes.push_back("keep your PrologSlurmctld lines, and add PrologSlurmctld=" +
                         setting->value);
    if (gate == prologs.end()) {
      changes.push_back({"slurm.conf", "", "PrologSlurmctld=" + setting->value,
                         "Slurm runs it after your other prologs.", false});
    } else if (contains(prologs, config.slurm.previous_prolog)) {
      changes.push_back({"slurm.conf", "PrologSlurmctld=" + config.slurm.previous_prolog, "",
                         "The gate runs it as previous_prolog, so it would run twice.", false});
    }
    conf.settings.erase(setting);
  }
}

void chain_hooks(SlurmConf& conf, const Config& config, const LiveSlurm& live, Changes& changes) {
  for (const auto& hook : kHooks) {
    const auto setting = std::ranges::find(conf.settings, hook.key, &SlurmSetting::key);
    if (setting == conf.settings.end()) continue;
    const auto now = live.setting(hook.key);
    const auto& named = config.slurm.*hook.previous;
    const bool replaces = !now.empty() && file_name(now) != file_name(setting->value);
    const auto& theirs = replaces ? now : named;
    setting->why = theirs.empty() ? "Wakes the broker."
                                  : fmt::format("Wakes the broker, and runs {} for {}.", theirs,
                                                hook.passed_on);
    if (!replaces || named == now) continue;
    const auto line = [&](const std::string& path) {
      return path.empty() ? "" : fmt::format("{} = \"{}\"", hook.previous_key, path);
    };
    changes.push_back({"[slurm] in capacity.toml", line(named), line(now),
                       fmt::format("Our {} then runs yours for {}.", hook.key, hook.passed_on)});
  }
}

void fit_settings(SlurmConf& conf, const LiveSlurm& live, Changes& changes) {
  for (auto& setting : conf.settings) {
    auto now = live.setting(setting.key);
    if (const auto count = leading_count(now)) now = std::to_string(*count);
    const bool only_misplaced = setting.key == "JobSubmitPlugins" &&
                                std::ranges::includes(as_set(now), as_set(setting.value));
    setting.value = merged_value(setting, now, live);
    setting.is_list = false;
    if (setting.key == "JobSubmitPlugins" && setting.value != "capacity") {
      setting.why = "Your plugins see each job first, and ours places what they pass on.";
    }
    if (lower(setting.value) == lower(now)) continue;
    // An image that holds its own copy of Slurm's files does without.
    const bool only_configless =
        lower(setting.value) == lower(fmt::format("{},{}", now, kConfigless));
    if (as_set(now).contains("cloud_dns"))
      setting.why += " Our nodes are not in DNS, so cloud_dns must go.";
    if (setting.key == "SelectTypeParameters") {
      setting.why +=
          " Your own jobs then need a DefMemPerCPU, or each takes a whole node's memory.";
    }
    changes.push_back(
        {"slurm.conf", now.empty() ? "" : setting.key + '=' + now,
         setting.key + '=' + setting.value, setting.why,
         !only_misplaced && !only_configless && !contains(kOnlyAdvised, setting.key)});
    if (!now.empty()) setting.why += fmt::format(" It replaces {}={}.", setting.key, now);
  }
  if (const auto now = live.setting("AccountingStorageType");
      now != "accounting_storage/slurmdbd") {
    changes.push_back({"slurm.conf", now.empty() ? "" : "AccountingStorageType=" + now,
                       "AccountingStorageType=accounting_storage/slurmdbd",
                       "Bills come from slurmdbd, and so do the broker's rights."});
  }
}

std::set<std::string> nodes_in(std::string_view list) {
  const auto names = parse_node_list(list).value_or(Items{});
  return {names.begin(), names.end()};
}

std::string shown_field(const ConfLine& partition, const std::string& key) {
  return partition.get(key == "QOS" ? "QoS" : key);
}

// A field that this release does not show is taken to be right.
bool field_holds(const ConfLine& now, const ConfLine::Field& wanted) {
  const auto value = shown_field(now, wanted.key);
  if (wanted.key == "Nodes") return nodes_in(value) == nodes_in(wanted.value);
  if (wanted.key == "OverSubscribe" && !now.get("Exclusive").empty()) return true;
  if (wanted.key == "DefaultTime" || wanted.key == "MaxTime") {
    return parse_duration(value).value_or(0s) == parse_duration(wanted.value).value_or(0s);
  }
  return value.empty() || as_set(value) == as_set(wanted.value);
}

void compare_partition(const ConfLine& wanted, const LiveSlurm& live, Changes& changes) {
  const auto name = wanted.get("PartitionName");
  const auto now = std::ranges::find(
      live.partitions, name, [](const ConfLine& line) { return line.get("PartitionName"); });
  if (now == live.partitions.end()) {
    changes.push_back({"slurm.conf", "", wanted.text(), "Slurm lacks this partition."});
    return;
  }
  auto fields = wanted.fields;
  if (wanted.get("AllowAccounts").empty()) fields.push_back({"AllowAccounts", "ALL"});
  std::string differing;
  for (const auto& field : fields) {
    if (field.key == "Default" || field_holds(*now, field)) continue;
    differing += fmt::format(" {}={}", field.key, shown_field(*now, field.key));
  }
  if (differing.empty()) return;
  changes.push_back({"slurm.conf", "PartitionName=" + name + differing, wanted.text(),
                     "The partition differs from its pool."});
}

// Without the sockets that Slurm adds in brackets, as it does for "(null)".
std::string gres_of(const ConfLine& node) {
  return node.get("Gres").substr(0, node.get("Gres").find('('));
}

// Nodes that an earlier release set up have none, and serve every job that asks for none.
void compare_features(const CloudNodes& wanted, const ConfLine& now, Changes& changes) {
  const auto features = now.get("AvailableFeatures");
  const auto has = [&](const std::string& one) { return contains(items_of(features), one); };
  if (std::ranges::all_of(items_of(wanted.node.get("Features")), has)) return;
  changes.push_back(
      {"slurm.conf", fmt::format("NodeName={} Features={}", now.get("NodeName"), features),
       wanted.node.text(),
       "Slurm refuses a job whose --constraint names this pool or its GPU, until `scapacity setup` "
       "gives the nodes those features.",
       false});
}

void compare_nodes(const CloudNodes& wanted, const std::map<std::string, const ConfLine*>& live,
                   Changes& changes) {
  for (const auto& name : wanted.names) {
    const auto found = live.find(name);
    if (found == live.end()) {
      changes.push_back(
          {"slurm.conf", "", wanted.node.text(), "Slurm shows no node " + name + '.'});
      return;
    }
    const ConfLine& now = *found->second;
    if (has_shape_of(now, wanted) && contains(items_of(now.get("State"), '+'), "CLOUD")) continue;
    changes.push_back(
        {"slurm.conf",
         fmt::format("NodeName={} State={} CPUs={} ThreadsPerCore={} RealMemory={} Gres={}", name,
                     now.get("State"), now.get("CPUTot"), now.get("ThreadsPerCore"),
                     now.get("RealMemory"), gres_of(now)),
         wanted.node.text(), "The nodes differ from their pool."});
    return;
  }
  if (!wanted.names.empty()) compare_features(wanted, *live.at(wanted.names.back()), changes);
}

void find_borrowers(const Config& config, const LiveSlurm& live, Changes& changes) {
  for (const auto& partition : live.partitions) {
    const auto name = partition.get("PartitionName");
    if (find_partition(config, name)) continue;
    auto own = parse_node_list(partition.get("Nodes")).value_or(Items{});
    const auto* pool = find_pool(config, name);
    if (pool != nullptr && !pool->sources.empty() && !own.empty() && own.front() != "(null)") {
      changes.push_back({"slurm.conf", "PartitionName=" + name, "PartitionName=ANOTHER-NAME",
                         "A pool has that name too, so jobs that name it go to the cloud.", false});
    }
    const auto ours = [&](const std::string& node) {
      return partition_of_node(config, node).has_value();
    };
    if (std::erase_if(own, ours) == 0) continue;
    const auto line = fmt::format("PartitionName={} Nodes=", name);
    changes.push_back({"slurm.conf", line + partition.get("Nodes"), line + join(own, ","),
                       "Its jobs would be given cloud nodes, for which no machine is ordered."});
  }
}

void compare_gres(const SlurmConf& conf, const LiveSlurm& live, Changes& changes) {
  const auto lines = gres_lines(live.gres_conf);
  for (const auto& wanted : conf.nodes) {
    if (wanted.gpus == 0 || names_gpus_of(lines, wanted)) continue;
    // A line for all nodes, or AutoDetect, may well do.
    const bool vaguely = std::ranges::any_of(lines, [&](const ConfLine& line) {
      return (line.get("name") == "gpu" || !line.get("autodetect").empty()) &&
             applies_to(line, wanted.names.back());
    });
    if (vaguely) continue;
    changes.push_back(
        {"gres.conf", "", wanted.gres.text(),
         "Without it slurmctld gives jobs no GPUs on these nodes, and refuses their machines."});
  }
}

}  // namespace

bool has_shape_of(const ConfLine& now, const CloudNodes& wanted) {
  // Where a pool does not give its threads, Slurm may have taken them from a machine.
  const auto threads = wanted.node.get("ThreadsPerCore");
  return now.get("CPUTot") == wanted.node.get("CPUs") && gres_of(now) == wanted.node.get("Gres") &&
         (threads == "1" || now.get("ThreadsPerCore") == threads) &&
         now.get("RealMemory") == wanted.node.get("RealMemory");
}

std::vector<SlurmChange> merge_settings(SlurmConf& conf, const Config& config,
                                        const LiveSlurm& live) {
  Changes changes;
  Changes gate;
  settle_gate(conf, config, live, gate);
  chain_hooks(conf, config, live, changes);
  std::ranges::move(gate, std::back_inserter(changes));
  fit_settings(conf, live, changes);
  return changes;
}

std::vector<SlurmChange> fit_to_live(SlurmConf& conf, const Config& config, const LiveSlurm& live) {
  auto changes = merge_settings(conf, config, live);
  std::map<std::string, const ConfLine*> nodes;
  for (const auto& node : live.nodes) nodes[node.get("NodeName")] = &node;
  for (const auto& wanted : conf.nodes) compare_nodes(wanted, nodes, changes);
  for (const auto& wanted : conf.partitions) compare_partition(wanted, live, changes);
  find_borrowers(config, live, changes);

  compare_gres(conf, live, changes);
  if (!live.has_our_options) {
    changes.push_back({"plugstack.conf", "", conf.plugstack,
                       "It adds our options to sbatch, and meters jobs on the nodes."});
  }
  return changes;
}

}  // namespace capacity
