#include <unistd.h>
#include <future>
#include <map>

#include "capacity/text.h"
#include "cli/command.h"
#include "common/clock.h"
#include "common/files.h"
#include "providers/clouds.h"

namespace capacity::cli {
namespace {

using Level = Finding::Level;
// What was checked, and what was found.
using Findings = std::vector<std::pair<std::string, Finding>>;

struct CheckOptions {
  bool json = false;
};

void check_config(const Config& config, Findings& findings) {
  findings.push_back({"config", {Level::kOk, fmt::format("{} is valid", config_path().string())}});
  for (const auto* program : {&config.slurm.previous_prolog, &config.slurm.previous_resume,
                              &config.slurm.previous_suspend}) {
    if (program->empty() || access(program->c_str(), F_OK) == 0) continue;
    findings.push_back({"config",
                        {Level::kWarning, fmt::format("{} is not on this host", *program),
                         "if slurmctld runs here, correct the path in [slurm]"}});
  }
}

void check_broker(const Config& config, Findings& findings) {
  const auto status = api::ask(config.broker, api::GetStatus{});
  if (!status) {
    findings.push_back({"broker", {Level::kError, status.error().message}});
    return;
  }
  findings.push_back(
      {"broker",
       {Level::kOk, fmt::format("answers at {}:{}", config.broker.host, config.broker.port)}});
  for (const auto& problem : status->problems)
    findings.push_back({"broker", {Level::kError, problem}});
}

// What is left at risk if the broker vanishes.
Finding check_backstop(const Config& config, const Source& source) {
  constexpr auto kRisk = "if the broker is down, nothing ends its machines and they go on billing";
  switch (source.traits.backstop) {
    case Backstop::kCloud:
      return {Level::kOk, "the cloud itself ends its machines after their lease"};
    case Backstop::kNode:
      if (config.node.poweroff_command.empty()) {
        return {Level::kWarning, kRisk,
                R"(set poweroff_command = ["systemctl", "poweroff"] in [node])"};
      }
      return {
          Level::kOk,
          "its machines power themselves off after their lease, unless one hangs or never boots"};
    case Backstop::kNothing: break;
  }
  return {Level::kWarning, kRisk, "monitor capacityd, and set a budget alert in the cloud"};
}

// All at once, so that one cloud that does not answer costs one timeout.
void check_sources(const Config& config, Findings& findings) {
  std::map<std::string, std::unique_ptr<Cloud>> clouds;
  for (const auto& [name, cloud] : config.clouds) {
    clouds[name] = make_cloud({config.install_id, cloud, wall_clock, config.pools});
  }
  std::vector<std::pair<const Source*, std::future<std::vector<Finding>>>> checks;
  for (const auto& pool : config.pools) {
    for (const auto& source : pool.sources) {
      checks.emplace_back(&source, std::async(std::launch::async, [&] {
        return clouds.at(source.cloud)->make_provider(pool, source)->check();
      }));
    }
  }
  for (auto& [source, check] : checks) {
    const auto subject = "source " + source->name;
    for (auto& finding : check.get()) findings.emplace_back(subject, std::move(finding));
    findings.emplace_back(subject, check_backstop(config, *source));
  }
}

const char* level_name(Level level) {
  return level == Level::kOk ? "ok" : level == Level::kWarning ? "warning" : "error";
}

void print_findings(const Findings& findings, bool json) {
  auto list = Json::array();
  for (const auto& [subject, finding] : findings) {
    const auto* level = level_name(finding.level);
    list.push_back(
        {{"subject", subject}, {"level", level}, {"what", finding.what}, {"fix", finding.fix}});
    if (json) continue;
    fmt::print("{:8} {}: {}\n", level, subject, one_line(finding.what, 1000));
    if (!finding.fix.empty()) fmt::print("{:8} fix: {}\n", "", one_line(finding.fix, 1000));
  }
  if (json) fmt::print("{}\n", dump_json(list, 2));
}

Result<> check_everything(const Config& config, const CheckOptions& options) {
  Findings findings;
  check_config(config, findings);
  check_broker(config, findings);
  check_sources(config, findings);
  print_findings(findings, options.json);
  const auto errors = std::ranges::count_if(
      findings, [](const auto& found) { return found.second.level == Level::kError; });
  if (errors > 0) return fail("the check found {}", counted(errors, "error"));
  return {};
}

}  // namespace

void add_check(CLI::App& app) {
  auto [command, options] =
      add_command(app, "check", "Check the config, the broker and every source, changing nothing",
                  "sudo -u slurm-capacity scapacity check", check_everything);
  add_json_flag(command, options.json);
}

}  // namespace capacity::cli
