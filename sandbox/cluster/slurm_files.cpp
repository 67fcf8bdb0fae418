#include "sandbox/cluster/slurm_files.h"

#include <algorithm>
#include <array>

#include "capacity/shape.h"
#include "capacity/text.h"
#include "slurm/release.h"
#include "slurm_conf/slurm_conf.h"
#include "system/files.h"

namespace capacity::sandbox {
namespace {

constexpr std::string_view kSlurmConf = R"(# A private cluster on one host.
ClusterName={cluster}
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={slurmctld_port}
SlurmdPort={slurmd_port}
SlurmUser={slurm_user}
SlurmdUser={own_user}
AuthType=auth/munge
AuthInfo=socket={root}/run/munge
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={slurmdbd_port}
AccountingStoragePass={root}/run/munge
AccountingStoreFlags=job_comment
StateSaveLocation={root}/state/slurm
SlurmctldPidFile={root}/state/slurm/slurmctld.pid
SlurmctldLogFile={root}/log/slurmctld.log
SlurmdPidFile={root}/run/slurmd-%n.pid
SlurmdLogFile={root}/log/slurmd-%n.log
SlurmdSpoolDir={root}/spool/%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
DefMemPerCPU=256
KillWait=5
MessageTimeout=30
MaxArraySize=10001
MaxJobCount=50000
ScronParameters=enable
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=2,bf_interval=2

)";

constexpr std::string_view kSlurmdbdConf = R"(AuthType=auth/munge
AuthInfo=socket={root}/run/munge
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={slurmdbd_port}
SlurmUser={slurm_user}
PidFile={root}/state/slurm/slurmdbd.pid
LogFile={root}/log/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=slurm
)";

std::string filled_in(std::string_view text, const Setup& setup) {
  return fmt::format(fmt::runtime(text), fmt::arg("cluster", kClusterName),
                     fmt::arg("root", setup.home.root.string()),
                     fmt::arg("slurmctld_port", setup.network.slurmctld_port()),
                     fmt::arg("slurmdbd_port", setup.network.slurmdbd_port()),
                     fmt::arg("slurmd_port", setup.network.slurmd_port()),
                     fmt::arg("slurm_user", setup.slurm_user),
                     fmt::arg("own_user", setup.own_user));
}

std::vector<std::string> twin_nodes(const Pool& pool) {
  auto names = pool.nodes;
  for (int number = 1; !pool.sources.empty() && number <= pool.max_machines; ++number) {
    names.push_back(node_name(pool, Mode::kExclusive, number));
  }
  return names;
}

SlurmConf product_lines(const Setup& setup, const Config& config) {
  auto conf = must(make_slurm_conf(config, {.program_dir = setup.home.etc().parent_path(),
                                            .plugin_dir = setup.home.lib().parent_path(),
                                            .slurm_plugin_dir = CAPACITY_SLURM_PLUGIN_DIR,
                                            .release = slurm_release()}));
  if (!setup.twin) return conf;
  // A twin schedules the same resources, and has an ordinary partition for each pool.
  constexpr std::array<std::string_view, 4> kResources{"SelectType", "SelectTypeParameters",
                                                       "GresTypes", "AccountingStorageTRES"};
  SlurmConf twin{.plugstack = "#"};
  for (auto& setting : conf.settings) {
    if (contains(kResources, setting.key)) twin.settings.push_back(std::move(setting));
  }
  for (const auto& pool : config.pools) {
    twin.partitions.emplace_back()
        .set("PartitionName", pool.name)
        .set("Nodes", join(twin_nodes(pool), ","));
  }
  return twin;
}

// Slurm wants a device for each GPU, and a link to /dev/null will do.
std::string gpu_devices(const Home& home, int gpus) {
  const auto stem = home.run("nvidia").string();
  for (int index = 0; index < gpus; ++index) {
    const auto device = stem + std::to_string(index);
    if (!fs::exists(device)) fs::create_symlink("/dev/null", device);
  }
  return gpus == 1 ? stem + '0' : fmt::format("{}[0-{}]", stem, gpus - 1);
}

std::string site_lines(const std::vector<OwnNode>& nodes) {
  std::string text;
  std::vector<std::string> ordinary;
  for (const auto& node : nodes) {
    text += fmt::format("NodeName={} NodeAddr={} CPUs={} RealMemory={}", node.name, node.address,
                        node.cpus, node.memory_mb);
    if (node.sockets > 0) {
      text += fmt::format(" Sockets={} CoresPerSocket={} ThreadsPerCore={}", node.sockets,
                          node.cpus / node.threads / node.sockets, node.threads);
    }
    text += node.gpus > 0 ? fmt::format(" Gres=gpu:{}:{}\n", node.gpu, node.gpus) : "\n";
    if (node.ordinary) ordinary.push_back(node.name);
  }
  return text + fmt::format("PartitionName=site Nodes={} Default=YES\n\n", join(ordinary, ","));
}

std::string gres_lines(const Setup& setup, SlurmConf conf) {
  for (auto& nodes : conf.nodes) nodes.gres.set("File", gpu_devices(setup.home, nodes.gpus));
  auto text = gres_conf_text(conf);
  for (const auto& node : site_nodes(setup)) {
    if (node.gpus == 0) continue;
    text += fmt::format("NodeName={} Name=gpu Type={} File={}\n", node.name, node.gpu,
                        gpu_devices(setup.home, node.gpus));
  }
  return text;
}

}  // namespace

std::vector<OwnNode> site_nodes(const Setup& setup) {
  std::vector<OwnNode> nodes;
  const auto add = [&](OwnNode node) {
    if (std::ranges::count(nodes, node.name, &OwnNode::name) > 0) return;
    node.address = setup.network.site_address(static_cast<int>(nodes.size()));
    nodes.push_back(std::move(node));
  };
  add({"site-1"});
  add({"site-2"});
  for (const auto& pool : setup.config.pools) {
    const int cpus = pool.cpus > 0 ? pool.cpus : OwnNode().cpus;
    const auto memory = pool.memory_mb > 0 ? pool.memory_mb : std::int64_t{2048} * cpus;
    for (const auto& name : pool.nodes) add({name, cpus, memory, pool.gpu, pool.gpus, pool.share});
    if (!setup.twin || pool.sources.empty()) continue;
    for (const auto& name : twin_nodes(pool)) {
      add({.name = name,
           .cpus = cpus,
           .memory_mb = usable_memory_mb(pool),
           .gpu = pool.gpu,
           .gpus = pool.gpus,
           .ordinary = false,
           .sockets = sockets_of(pool),
           .threads = threads_of(pool)});
    }
  }
  if (nodes.size() > 250) throw std::runtime_error("a sandbox has room for 250 site nodes");
  return nodes;
}

void write_slurm_files(const Setup& setup, const std::string& more_lines) {
  const auto& home = setup.home;
  const auto conf = product_lines(setup, setup.config);
  must(write_file(home.etc("slurm.conf"), filled_in(kSlurmConf, setup) +
                                              site_lines(site_nodes(setup)) +
                                              slurm_conf_text(conf) + more_lines + "\n"));
  must(write_file(home.etc("gres.conf"), gres_lines(setup, conf)));
  must(write_file(home.etc("plugstack.conf"), plugstack_conf_text(conf)));
  must(write_file(home.etc("cgroup.conf"),
                  slurm_release() >= 2405 ? "CgroupPlugin=disabled\n" : "#\n"));
  must(write_file(home.etc("slurmdbd.conf"), filled_in(kSlurmdbdConf, setup), 0600));
  // Slurm gives its hooks no environment, so they look for slurm.conf beside themselves.
  for (const auto* hook : {"capacity-gate", "capacity-resume", "capacity-suspend"}) {
    fs::create_symlink(home.bin(hook), home.etc(hook));
  }

  make_folder(home.state("slurm"), setup.slurm_user, fs::perms(0755));
  give_to(home.etc("slurmdbd.conf"), setup.slurm_user);
  for (const auto* daemon : {"slurmctld", "slurmdbd"}) {
    must(write_file(home.log(daemon), ""));
    give_to(home.log(daemon), setup.slurm_user);
  }
}

void write_machine_slurm_files(const Setup& setup, const fs::path& folder) {
  // The last is there only after a `scapacity setup`.
  for (const auto* name : {"slurm.conf", "gres.conf", "cgroup.conf", "capacity.conf"}) {
    fs::create_symlink(setup.home.etc(name), folder / name);
  }
  auto config = setup.config;
  config.node.spool = folder / "spool";
  must(write_file(folder / "plugstack.conf", plugstack_conf_text(product_lines(setup, config))));
}

}  // namespace capacity::sandbox
