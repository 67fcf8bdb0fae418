#include "node/boot.h"

#include <sys/stat.h>
#include <algorithm>
#include <thread>

#include "api/client.h"
#include "capacity/text.h"
#include "node/journal.h"
#include "system/clock.h"
#include "system/files.h"
#include "system/process.h"

namespace capacity::node {

// Kept so that the service can restart under a job while the broker is away.
struct BootRecord {
  std::string boot_id;
  Time power_off;
  std::optional<api::MachineSettings> settings;
};
CAPACITY_JSON(BootRecord, boot_id, power_off, settings)

namespace {

// A machine does not know its pool until the broker has told it.
BootSettings own_settings(const Config& config) {
  BootSettings settings{config, config.pools.empty() ? Pool{}.boot_allowance : 0s};
  for (const auto& pool : config.pools)
    settings.boot_allowance = std::max(settings.boot_allowance, pool.boot_allowance);
  return settings;
}

BootRecord load_boot_record(const std::filesystem::path& file, const BootSettings& own) {
  try {
    auto record = Json::parse(read_file(file).value_or("{}")).get<BootRecord>();
    if (!record.boot_id.empty() && record.boot_id == this_boot()) return record;
  } catch (const Json::exception& e) {
    journal("ignoring {}: {}", file.string(), e.what());
  }
  return {this_boot(), wall_clock() + own.time_to_join()};
}

void save_boot_record(const std::filesystem::path& file, const BootRecord& record) {
  std::error_code error;
  if (std::filesystem::create_directories(file.parent_path(), error))
    chmod(file.parent_path().c_str(), 0700);
  if (const auto saved = write_file(file, dump_json(record), 0600); !saved)
    journal("{}", saved.error());
}

api::MachineSettings wait_for_settings(const Config& own, const std::string& address,
                                       Time deadline) {
  Trouble trouble;
  for (const auto began = std::chrono::steady_clock::now();;) {
    auto reply = api::ask(own.broker, api::Boot{}, {address});
    if (reply) return std::move(*reply);
    trouble.report("cannot get this machine's settings: " + reply.error().message);
    if (wall_clock() >= deadline) {
      power_off(own.node, "the broker never took us in");
      deadline = wall_clock() + kPastLease;
    }
    std::this_thread::sleep_for(pause_after(std::chrono::steady_clock::now() - began));
  }
}

// Ordering our own unit after these would also stop its power-off timer when one of them hangs.
std::string unit_still_starting(const std::vector<std::string>& units) {
  if (units.empty()) return "";
  Command command{"systemctl", "list-jobs", "--no-legend", "--"};
  command.insert(command.end(), units.begin(), units.end());
  const auto jobs = run_program(command);
  if (!jobs || jobs->status != 0) return "";
  const auto busy = std::ranges::find_if(
      units, [&](const std::string& unit) { return jobs->output.find(unit) != std::string::npos; });
  return busy == units.end() ? "" : *busy;
}

}  // namespace

BootSettings settle(const Config& own, const std::string& address) {
  auto settings = own_settings(own);
  if (own.node.controller.empty()) return settings;
  const auto file = std::filesystem::path(own.node.spool) / "settings.json";
  auto record = load_boot_record(file, settings);
  if (!record.settings) {
    save_boot_record(file, record);
    record.settings = wait_for_settings(own, address, record.power_off);
    save_boot_record(file, record);
  }
  auto& node = settings.config.node;
  node = record.settings->node;
  node.controller = own.node.controller;
  node.slurmd_command.insert(node.slurmd_command.end(), {"--conf-server", node.controller});
  if (node.poweroff_command.empty()) node.poweroff_command = own.node.poweroff_command;
  settings.config.slurm.scontrol = record.settings->scontrol;
  settings.config.slurm.resume_timeout = record.settings->resume_timeout;
  settings.boot_allowance = record.settings->boot_allowance;
  return settings;
}

std::string obstacle_to_joining(const BootSettings& settings) {
  const auto& node = settings.config.node;
  if (const auto unit = unit_still_starting(node.wait_for); !unit.empty())
    return unit + " has not finished";
  if (node.ready_command.empty()) return "";
  const auto ran = run_program(node.ready_command, {.timeout = settings.boot_allowance});
  if (!ran) return "ready_command failed: " + ran.error();
  if (ran->status == 0) return "";
  const auto said = trim(trim(ran->errors).empty() ? ran->output : ran->errors);
  return fmt::format("ready_command exited with status {}{}{}", ran->status,
                     said.empty() ? "" : ": ", one_line(said.substr(said.rfind('\n') + 1)));
}

std::string this_boot() {
  return std::string(trim(read_file("/proc/sys/kernel/random/boot_id").value_or("")));
}

void power_off(const NodeConfig& node, std::string_view cause) {
  if (node.poweroff_command.empty()) return;
  journal("powering off: {}", cause);
  const auto ran = run_program(node.poweroff_command);
  if (!ran || ran->status != 0) {
    journal("node.poweroff_command failed: {}", ran ? one_line(ran->errors) : ran.error());
  }
}

std::chrono::steady_clock::duration pause_after(std::chrono::steady_clock::duration waited) {
  return std::clamp<std::chrono::steady_clock::duration>(waited / 20, 100ms, 5s);
}

}  // namespace capacity::node
