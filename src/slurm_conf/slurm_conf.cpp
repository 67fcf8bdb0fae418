#include "slurm_conf/slurm_conf.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/shape.h"
#include "capacity/text.h"

namespace capacity {
namespace {

std::string in_seconds(Seconds duration) { return std::to_string(duration.count()); }

std::string in_whole_minutes(Seconds duration) {
  return format_slurm_duration(std::chrono::floor<std::chrono::minutes>(duration));
}

std::string numbered(std::string_view prefix, int first, int last) {
  return first == last ? fmt::format("{}{}", prefix, first)
                       : fmt::format("{}[{}-{}]", prefix, first, last);
}

void add_plugin_settings(std::vector<SlurmSetting>& all, const SlurmSite& site) {
  if (!site.slurm_plugin_dir.empty() && site.slurm_plugin_dir != site.plugin_dir) {
    all.push_back({"PluginDir", site.slurm_plugin_dir + ':' + site.plugin_dir,
                   "Slurm's plugins, then ours."});
  }
  all.push_back({"JobSubmitPlugins", "capacity", "Places and quotes jobs; list it last.", true});
  all.push_back({"PrologFlags", "Alloc", "The meter starts when the job does.", true});
}

void add_power_settings(std::vector<SlurmSetting>& all, const Config& config,
                        const SlurmSite& site) {
  const auto hook = [&](const char* key, std::string_view program, std::string_view old_key) {
    all.push_back({key, fmt::format("{}/{}", site.program_dir, program),
                   fmt::format("Name any program that you had here as {} in [slurm].", old_key)});
  };
  hook("PrologSlurmctld", "capacity-gate", "previous_prolog");
  all.push_back({"EpilogSlurmctld", "/bin/true",
                 "Any will do. With none, Slurm leaks GPUs when a waiting job is requeued."});
  hook("ResumeProgram", "capacity-resume", "previous_resume");
  hook("SuspendProgram", "capacity-suspend", "previous_suspend");
  all.push_back({"ResumeRate", "0", "All of a job's nodes power up together."});
  all.push_back({"SuspendRate", "0", "No machine waits to be given back."});
  all.push_back({"SlurmctldParameters", "idle_on_node_suspend,power_save_interval=1",
                 "Nodes power up within a second, and their names come free again.", true});
  if (config.slurm.configless) {
    all.back().value += fmt::format(",{}", kConfigless);
    all.back().why += " Cloud machines get these files from slurmctld.";
  }
  all.push_back({"TreeWidth", "65533", "Cloud nodes cannot forward to each other by name."});
  if (site.release < 2311) {
    all.push_back({"CommunicationParameters", "NoAddrCache",
                   "Each new machine brings its node a new address.", true});
  }
  if (site.release < 2302) {
    all.push_back({"PrivateData", "cloud", "Shows powered-down nodes to the broker.", true});
    all.push_back({"ResumeTimeout", in_seconds(config.slurm.resume_timeout),
                   "srun and salloc stop waiting for machines after five times this."});
  }
}

void add_resource_settings(std::vector<SlurmSetting>& all, const Config& config) {
  all.push_back({"SelectType", "select/cons_tres", "Schedules single GPUs and cores."});
  all.push_back({"SelectTypeParameters", "CR_Core_Memory",
                 "Jobs that share a machine get their own memory. CR_CPU_Memory works too."});
  std::vector<std::string> counted_gres{"gres/gpu"};
  for (const auto& pool : config.pools) {
    const auto typed = "gres/gpu:" + pool.gpu;
    if (pool.gpus > 0 && !contains(counted_gres, typed)) counted_gres.push_back(typed);
  }
  all.push_back({"GresTypes", "gpu", "Jobs can ask for GPUs.", true});
  all.push_back({"AccountingStorageTRES", join(counted_gres, ","), "Bills count GPUs.", true});
}

CloudNodes cloud_nodes(const Pool& pool, Mode mode) {
  CloudNodes nodes{.gpus = pool.gpus};
  const int count = node_count(pool, mode);
  for (int number = 1; number <= count; ++number) {
    nodes.names.push_back(node_name(pool, mode, number));
  }
  const auto names = numbered(partition_name(pool, mode) + '-', 1, count);
  const int sockets = sockets_of(pool);
  nodes.node.set("NodeName", names)
      .set("State", "CLOUD")
      .set("CPUs", std::to_string(pool.cpus))
      .set("Sockets", std::to_string(sockets))
      .set("CoresPerSocket", std::to_string(cores_of(pool) / sockets))
      .set("ThreadsPerCore", std::to_string(threads_of(pool)))
      .set("RealMemory", std::to_string(usable_memory_mb(pool)))
      .set("Features",
           pool.gpus == 0 || pool.gpu == pool.name ? pool.name : pool.name + ',' + pool.gpu);
  if (pool.gpus == 0) return nodes;
  nodes.node.set("Gres", fmt::format("gpu:{}:{}", pool.gpu, pool.gpus));
  nodes.gres.set("NodeName", names)
      .set("Name", "gpu")
      .set("Type", pool.gpu)
      .set("File", numbered("/dev/nvidia", 0, pool.gpus - 1));
  return nodes;
}

std::optional<Seconds> partition_limit(const Pool& pool, Mode mode) {
  if (const auto* set = warm_set(pool, mode)) return longest_limit(pool, *set);
  Seconds longest{};
  for (const auto& source : pool.sources) {
    const auto limit = longest_limit(pool, source);
    if (!limit) return std::nullopt;
    longest = std::max(longest, *limit);
  }
  return longest;
}

ConfLine partition_line(const Pool& pool, std::string name, std::string nodes,
                        std::optional<Seconds> limit) {
  ConfLine line;
  line.set("PartitionName", std::move(name))
      .set("Nodes", std::move(nodes))
      .set("Default", "NO")
      .set("DefaultTime",
           in_whole_minutes(std::min(pool.default_time, limit.value_or(kLongestDuration))))
      .set("MaxTime", limit ? in_whole_minutes(*limit) : "UNLIMITED");
  if (!pool.allow_accounts.empty()) line.set("AllowAccounts", join(pool.allow_accounts, ","));
  if (!pool.qos.empty()) line.set("QOS", pool.qos);
  return line;
}

ConfLine cloud_partition(const Config& config, const Pool& pool, Mode mode, std::string nodes) {
  auto line = partition_line(pool, partition_name(pool, mode), std::move(nodes),
                             partition_limit(pool, mode));
  if (mode == Mode::kExclusive) {
    line.set("OverSubscribe", "EXCLUSIVE")
        .set("DefMemPerNode", std::to_string(usable_memory_mb(pool)));
  } else {
    // Without these a job that names no memory would take all of it, and one CPU.
    line.set("OverSubscribe", "NO")
        .set("MaxNodes", "1")
        .set("DefMemPerCPU", std::to_string(usual_mb_per_cpu(pool)));
    if (usual_cpus_per_gpu(pool) > 0) {
      line.set("DefCpuPerGPU", std::to_string(usual_cpus_per_gpu(pool)));
    }
  }
  if (mode == Mode::kUserExclusive) line.set("ExclusiveUser", "YES");
  // SuspendTime turns power saving on for these nodes alone. The broker says when one powers down.
  return line.set("ResumeTimeout", in_seconds(config.slurm.resume_timeout))
      .set("SuspendTimeout", in_seconds(config.slurm.suspend_timeout))
      .set("SuspendTime", in_seconds(kLongestDuration));
}

bool belongs(const Config& config, const Pool& pool, const SiteNode& node) {
  if (pool.node_class == kMpiClass || pool.node_class == "gpu" || pool.node_class == "cpu") {
    return classify_node(config, node) == pool.node_class;
  }
  return true;
}

Result<> add_site_partition(SlurmConf& conf, const Config& config, const Pool& pool,
                            const std::vector<SiteNode>& known) {
  std::vector<std::string> members;
  for (const auto& name : pool.nodes) {
    const auto node = std::ranges::find(known, name, &SiteNode::name);
    if (node == known.end() && !known.empty()) {
      return fail("pool {} lists the node {}, which Slurm does not have", pool.name, name);
    }
    const bool fits = known.empty() || belongs(config, pool, *node);
    if (fits && std::ssize(members) < pool.max_machines) members.push_back(name);
  }
  if (members.empty()) {
    return fail(
        "no node of pool {} is of class {}; see `scapacity node classify`, and correct "
        "the pool's nodes or cpus",
        pool.name, pool.node_class);
  }
  auto line = partition_line(pool, pool.name, join(members, ","), std::nullopt);
  if (pool.node_class == kMpiClass) {
    // The higher tier stops a stream of small jobs from starving one that needs the whole node.
    line.set("OverSubscribe", "EXCLUSIVE").set("PriorityTier", "10");
    conf.notes.push_back(fmt::format(
        fmt::runtime(pool.share
                         ? "keep {} in your ordinary partitions, with a PriorityTier below 10."
                         : "take {} out of your ordinary partitions."),
        join(members, ",")));
  }
  conf.partitions.push_back(std::move(line));
  return {};
}

}  // namespace

std::string_view classify_node(const Config& config, const SiteNode& node) {
  const auto mpi = std::ranges::find(config.pools, kMpiClass, &Pool::node_class);
  if (mpi != config.pools.end() && mpi->cpus == node.cpus) return kMpiClass;
  return node.gpus > 0 ? "gpu" : "cpu";
}

Result<SlurmConf> make_slurm_conf(const Config& config, const SlurmSite& site) {
  for (const auto& path : {site.program_dir, site.plugin_dir, config.node.spool}) {
    if (path.find_first_of(" \t\n#\"\\") != std::string::npos) {
      return fail("Slurm's files cannot name '{}'; use a path with no space, quote or #",
                  one_line(path));
    }
  }
  // `optional`, so that a host without the plugin still submits and runs the site's own jobs.
  SlurmConf conf{.plugstack = fmt::format("optional {}/spank_capacity.so spool={}", site.plugin_dir,
                                          config.node.spool)};
  for (const auto& pool : config.pools) {
    for (const auto mode : modes_of(pool)) {
      const auto& nodes = conf.nodes.emplace_back(cloud_nodes(pool, mode));
      conf.partitions.push_back(cloud_partition(config, pool, mode, nodes.node.get("NodeName")));
    }
    if (pool.nodes.empty()) continue;
    if (const auto added = add_site_partition(conf, config, pool, site.nodes); !added) {
      return tl::unexpected(added.error());
    }
  }
  add_plugin_settings(conf.settings, site);
  if (!conf.nodes.empty()) {
    add_power_settings(conf.settings, config, site);
    conf.notes.emplace_back("replace Nodes=ALL in your own partitions: it would take in ours.");
  }
  add_resource_settings(conf.settings, config);
  return conf;
}

}  // namespace capacity
