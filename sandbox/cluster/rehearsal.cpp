#include "sandbox/cluster/rehearsal.h"

#include "providers/clouds.h"
#include "sandbox/cluster/config_edit.h"

namespace capacity::sandbox {
namespace {

bool leads_somewhere(const std::string& key, const Settings::Value& value) {
  const auto* text = std::get_if<std::string>(&value);
  return key.ends_with("endpoint") || key == "credentials" ||
         (text != nullptr && text->find("://") != std::string::npos);
}

void add_cloud_edits(const CloudConfig& cloud, const Settings& connection,
                     std::vector<ConfigEdit>& edits) {
  for (const auto& [key, value] : cloud.settings.values) {
    if (leads_somewhere(key, value) && !connection.has(key)) {
      throw std::runtime_error(fmt::format(
          "the sandbox cannot replace {} in [cloud.{}]; leave it out of the config you rehearse",
          key, cloud.name));
    }
  }
  const std::vector<std::string> table{"cloud", cloud.name};
  for (const auto& [key, value] : connection.values) edits.push_back({table, key, value});
  edits.push_back({table, "poll", "1s", true});
  // A stand-in that has a metadata server gives notices, and no machine may look for another.
  if (connection.has("metadata_endpoint")) edits.push_back({table, "notices", true});
}

}  // namespace

StandIns start_stand_ins(const Setup& setup, const Config& site,
                         const standins::Hardware& hardware) {
  const auto credentials = setup.home.state("credentials");
  make_folder(credentials, setup.broker_user, fs::perms::owner_all);
  StandIns clouds;
  for (const auto& [name, cloud] : site.clouds) {
    fs::create_directory(credentials / name);
    clouds[name] =
        must(standins::make_stand_in({cloud, credentials / name, hardware, false, site.currency}));
  }
  for (const auto& pool : site.pools) {
    for (const auto& source : pool.sources) clouds.at(source.cloud)->add_source(pool, source);
  }
  auto rehearsed = site;
  for (const auto& [name, cloud] : clouds) {
    // What a stand-in adds to the config can need a right of its own.
    for (const auto& [key, value] : cloud->connection().values) {
      rehearsed.clouds.at(name).settings.values[key] = value;
    }
    if (const auto policy = policy_of(rehearsed, name)) must(cloud->enforce(policy->json));
  }
  for (const auto& entry : fs::recursive_directory_iterator(credentials)) {
    give_to(entry.path(), setup.broker_user);
  }
  return clouds;
}

Connections connections_of(const StandIns& clouds) {
  Connections connections;
  for (const auto& [name, cloud] : clouds) connections[name] = cloud->connection();
  return connections;
}

std::string rehearsal_config(const Setup& setup, const std::string& text, const Config& site,
                             const Connections& connections) {
  const auto& home = setup.home;
  std::vector<ConfigEdit> edits{
      {{"broker"}, "host", "127.0.0.1"},
      {{"broker"}, "port", std::int64_t{setup.network.broker_port()}},
      {{"broker"}, "user", setup.broker_user},
      {{"broker"}, "ledger", home.state("broker/ledger.db").string()},
      {{"broker"}, "bulletin", home.state("public/bulletin").string()},
      {{"broker"}, "munge_socket", home.run("munge").string()},
      // Each machine's copy names a command that ends that machine. Nothing may end the host.
      {{"node"}, "poweroff_command", Command{"false"}},
      {{"node"}, "slurmd_command", Command{CAPACITY_SLURM_SBIN_DIR "/slurmd"}},
      {{"node"}, "nvml_library", home.lib("sandbox_nvml.so").string()},
      {{"node"}, "spool", home.state("spool").string()},
      {{"node"}, "hosts_file", home.state("hosts").string()},
      {{"node"}, "wait_for", Command{}},
      {{"node"}, "controller", ""},
      {{"slurm"}, "resume_timeout", "60s", true},
      {{"slurm"}, "suspend_timeout", "2s", true},
  };
  for (const auto& [name, cloud] : site.clouds) {
    add_cloud_edits(cloud, connections.at(name), edits);
  }
  return must(edit_config(text, edits));
}

std::string machine_config(const Setup& setup, const std::string& address, bool slurmd_fails) {
  const auto& home = setup.home;
  std::vector<ConfigEdit> edits{
      {{"node"}, "spool", (home.machine(address) / "spool").string()},
      {{"node"}, "hosts_file", (home.machine(address) / "hosts").string()},
      {{"node"},
       "poweroff_command",
       Command{home.bin("capacity-sandbox"), "poweroff", home.root, address}},
  };
  // Slurm's spool is by node name here. A new machine must not remember the jobs of the last one
  // under that name, or it may skip their prologs.
  const Command slurmd{
      "sh", "-c",
      R"([ "$2" != -b ] || rm -f "$0/$4"/cred_state*; exec )" CAPACITY_SLURM_SBIN_DIR
      R"(/slurmd "$@")",
      home.root / "spool"};
  edits.push_back({{"node"}, "slurmd_command", slurmd_fails ? Command{"false"} : slurmd});
  return must(edit_config(setup.config_text, edits));
}

}  // namespace capacity::sandbox
