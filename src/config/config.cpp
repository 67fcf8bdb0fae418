#include "capacity/config.h"

#include <algorithm>

#include "capacity/text.h"
#include "config/sections.h"
#include "config/values.h"

namespace capacity {
namespace {

constexpr Seconds kLongestSlurmTimeout{65'533};  // Slurm keeps it in 16 bits

Result<std::string> parse_install_id(std::string_view text) {
  if (text.size() >= 4 && text.size() <= 16 &&
      text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") == std::string_view::npos) {
    return std::string(text);
  }
  return fail("must be 4 to 16 lower-case letters and digits; `openssl rand -hex 4` makes one");
}

Result<std::string> parse_currency(std::string_view text) {
  if (text.size() == 3 && std::ranges::all_of(text, [](char c) { return c >= 'A' && c <= 'Z'; })) {
    return std::string(text);
  }
  return fail(R"(must be a code of three capital letters, like "USD" or "EUR")");
}

// Our programs run from many working directories, and paths end up in Slurm's files.
Result<std::string> parse_path(std::string_view text) {
  if (text.starts_with('/') && one_line(text, text.size()) == text) return std::string(text);
  return fail("must be a full path, starting with /");
}

void read_command(TableReader& table, std::string_view key, Command& command) {
  if (!table.read(key, command)) return;
  if (command.empty() || command.front().empty()) {
    table.refuse(key, "name a program, or leave the key out");
  } else if (command.size() == 1 && contains(command.front(), ' ')) {
    table.refuse(key, R"(no shell reads a command; write it like ["program", "argument"])");
  }
}

void read_broker(TableReader& table, BrokerConfig& broker) {
  if (table.read("host", broker.host) && broker.host.empty()) {
    table.refuse("host", "must be a host name or an address");
  }
  table.read("port", broker.port, 1, 65'535);
  if (table.read("metrics_port", broker.metrics_port, 1, 65'535) &&
      broker.metrics_port == broker.port) {
    table.refuse("metrics_port", "must differ from port");
  }
  table.read_with("user", broker.user, parse_slurm_word);
  table.read_with("ledger", broker.ledger, parse_path);
  table.read_with("bulletin", broker.bulletin, parse_path);
  table.read("munge_socket", broker.munge_socket);
  table.read("source_pause", broker.source_pause);
  // Budgets add up the present month from the ledger.
  table.read_or_never("retention", broker.retention, 32 * kDay);
}

void read_node(TableReader& table, NodeConfig& node) {
  read_command(table, "poweroff_command", node.poweroff_command);
  read_command(table, "ready_command", node.ready_command);
  read_command(table, "slurmd_command", node.slurmd_command);
  read_command(table, "health_command", node.health_command);
  table.read("health_timeout", node.health_timeout, 1s, kDay);
  table.read("drain_broken", node.drain_broken);
  table.read("controller", node.controller);
  table.read("wait_for", node.wait_for);
  table.read_with("hosts_file", node.hosts_file, parse_path);
  table.read("nvml_library", node.nvml_library);
  table.read_with("spool", node.spool, parse_path);
  table.read("sample_interval", node.sample_interval, 1s, 1h);
}

void read_slurm(TableReader& table, SlurmConfig& slurm) {
  table.read("resume_timeout", slurm.resume_timeout, 1s, kLongestSlurmTimeout);
  table.read("suspend_timeout", slurm.suspend_timeout, 1s, kLongestSlurmTimeout);
  table.read("scontrol", slurm.scontrol);
  table.read("configless", slurm.configless);
  table.read_with("previous_prolog", slurm.previous_prolog, parse_path);
  table.read_with("previous_resume", slurm.previous_resume, parse_path);
  table.read_with("previous_suspend", slurm.previous_suspend, parse_path);
}

void read_config(TableReader& top, Config& config, const std::vector<CloudKind>& kinds) {
  if (top.has("cloud")) top.require({"install_id"});
  if (top.read("install_id", config.install_id)) {
    top.read_with("install_id", config.install_id, parse_install_id);
  }
  top.read_with("currency", config.currency, parse_currency);
  top.read("route_gpu_jobs", config.route_gpu_jobs);
  read_command(top, "notify_command", config.notify_command);
  top.table("broker", [&](TableReader& table) { read_broker(table, config.broker); });
  top.table("node", [&](TableReader& table) { read_node(table, config.node); });
  top.table("slurm", [&](TableReader& table) { read_slurm(table, config.slurm); });
  top.table("billing", [&](TableReader& table) { config.billing = read_billing(table); });
  top.table("usage", [&](TableReader& table) { read_usage(table, config.usage); });
  top.table("budget", [&](TableReader& table) { read_budget(table, config.budget); });
  top.named_tables(
      "cloud", [&](TableReader& table) { config.clouds[table.name()] = read_cloud(table, kinds); });
  top.named_tables(
      "pool", [&](TableReader& table) { config.pools.push_back(read_pool(table, config, kinds)); });
  top.named_tables("burst", [&](TableReader& table) {
    config.bursts[table.name()] = read_burst(table, config);
  });
  if (top.read_with("default_gpu", config.default_gpu, parse_slurm_word) &&
      std::ranges::count(config.pools, config.default_gpu, &Pool::gpu) == 0) {
    top.refuse("default_gpu", fmt::format("no pool has gpu = \"{}\"", config.default_gpu));
  }
}

}  // namespace

Result<Config> parse_config(std::string_view text, std::string_view file,
                            const std::vector<CloudKind>& kinds) {
  Config config;
  const auto read = TableReader::read_document(
      text, file, [&](TableReader& top) { read_config(top, config, kinds); });
  if (!read) return tl::unexpected(read.error());
  return config;
}

}  // namespace capacity
