#include <map>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "scapacity/checks.h"
#include "scapacity/colour.h"
#include "scapacity/command.h"
#include "scapacity/connections.h"
#include "system/files.h"

namespace capacity::cli {
namespace {

using Level = Finding::Level;

struct CheckOptions {
  Launch launch;
  bool json = false;
};

void check_config(const Config& config, Findings& findings) {
  findings.ok("config", fmt::format("{} is valid", config_path().string()));
  check_programs(config, findings);
  check_prices(config, findings);
  check_accounts_file(config.billing, findings);
}

// What the machines that we hold now would go on costing.
void check_exposure(const Config& config, const Status& status, Findings& findings) {
  Money bounded;
  Money hourly;
  int unbounded = 0;
  for (const auto& machine : status.machines) {
    const auto* source = find_source(config, machine.source);
    if (source == nullptr) continue;
    const auto backstop = source->traits.backstop;
    if (backstop == Backstop::kCloud ||
        (backstop == Backstop::kNode && !config.node.poweroff_command.empty())) {
      bounded += cost_of(source->price, 1, std::max(machine.lease_end - status.now, 0s));
    } else {
      ++unbounded;
      hourly += source->price;
    }
  }
  const auto queued = std::ranges::count(status.orders, "queued", &OrderStatus::state);
  const auto text = fmt::format(
      "if it died now, {} would run to the end of the lease, for at most {} more{}",
      counted(std::ssize(status.machines) - unbounded, "machine"),
      format_money(bounded, config.currency),
      queued == 0 ? "" : fmt::format("; {} could still deliver", counted(queued, "queued order")));
  if (unbounded == 0) return findings.ok("broker", text);
  findings.warn("broker",
                fmt::format("{}; {} would run for ever, at {} an hour", text,
                            counted(unbounded, "machine"), format_money(hourly, config.currency)),
                "monitor capacityd; `scapacity teardown` removes machines without it");
}

void check_broker(const Config& config, Findings& findings) {
  const auto status = api::ask(config.broker, api::GetStatus{});
  if (!status) {
    return findings.error("broker", status.error().message,
                          "on its host, run systemctl enable capacityd and systemctl restart "
                          "capacityd, and read journalctl -u capacityd");
  }
  findings.ok("broker", fmt::format("answers at {}:{}", config.broker.host, config.broker.port));
  if (status->version != CAPACITY_VERSION) {
    findings.warn(
        "broker",
        fmt::format("it is version {}, and this host has " CAPACITY_VERSION, status->version),
        "install one version everywhere, and restart capacityd");
  }
  for (const auto& problem : status->problems) {
    findings.error("broker", problem, "mend that; the broker then carries on by itself");
  }
  for (const auto& pool : status->pools) {
    if (pool.paused.empty()) continue;
    findings.warn("broker", fmt::format("pool {} is paused {}", pool.name, pool.paused),
                  "scapacity resume " + pool.name);
  }
  check_exposure(config, *status, findings);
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

// The rights that release come first, since lacking one of those costs money.
std::vector<Finding> check_cloud_rights(Provider& provider, const Source& source) {
  const auto rights = provider.rights();
  if (!rights) {
    return {
        {Level::kWarning, "the cloud does not say which rights we hold: " + rights.error().message,
         "mend that, or compare the grant with `scapacity policy " + source.cloud + "` yourself"}};
  }
  std::vector<Finding> found;
  const auto fix = fmt::format("grant what `scapacity policy {}` prints", source.cloud);
  for (const bool releases : {true, false}) {
    std::vector<std::string> lacking;
    std::int64_t asked = 0;
    for (const auto& right : *rights) {
      if (right.releases != releases) continue;
      ++asked;
      if (!right.held) lacking.push_back(right.name);
    }
    if (asked == 0) continue;
    if (lacking.empty()) {
      auto text = fmt::format("the cloud confirms {} for {}", counted(asked, "right"),
                              releases ? "releasing" : "its other calls");
      if (const auto late = unanswered(provider.late_rights(), *rights); releases && !late.empty())
        text += fmt::format(". It cannot say for {} until there is a machine; --launch tests that",
                            join(late, " and "));
      found.push_back({Level::kOk, text});
    } else {
      found.push_back(
          {Level::kError,
           fmt::format("its credentials lack {}{}", join(lacking, ", "),
                       releases ? ", so it could not release. The broker stops ordering from it "
                                  "within 10 minutes, or at once if it is reloaded"
                                : ""),
           fix});
    }
  }
  return found;
}

void check_sources(const Config& config, Findings& findings) {
  Connections connections(config);
  std::map<const Source*, std::vector<Finding>> found;
  for (const auto& line : connections.lines()) found[line.source];
  for_all_at_once(connections.lines(), [&](const auto& line) {
    auto& list = found.at(line.source) = check_cloud_rights(*line.provider, *line.source);
    const auto others = line.provider->check();
    // A cloud that has told us nothing at all cannot be taken to work.
    if (others.empty() && !list.empty() && list.front().level == Level::kWarning)
      list.front().level = Level::kError;
    list.insert(list.end(), others.begin(), others.end());
  });
  for (const auto& line : connections.lines()) {
    const auto subject = "source " + line.source->name;
    for (const auto& finding : found.at(line.source)) findings.add(subject, finding);
    findings.add(subject, check_backstop(config, *line.source));
  }
}

Result<> check_everything(const Config& config, const CheckOptions& options) {
  const auto* pool = find_pool(config, options.launch.pool);
  if (!options.launch.pool.empty() && (pool == nullptr || pool->sources.empty())) {
    return fail("there is no cloud pool '{}'; `scapacity status` lists them",
                one_line(options.launch.pool, 40));
  }
  Findings findings(options.json);
  check_config(config, findings);
  check_slurm(config, findings);
  check_broker(config, findings);
  // A source's error may lie in another pool, or in who runs this.
  const bool may_launch = findings.errors() == 0;
  check_sources(config, findings);
  if (pool != nullptr && may_launch) check_launch(config, options.launch, findings);
  if (pool != nullptr && !may_launch) {
    findings.error("launch", "nothing was launched",
                   "first mend the errors of Slurm and the broker");
  }
  return findings.finish();
}

}  // namespace

void Findings::add(const std::string& subject, const Finding& finding) {
  constexpr std::array kLevels{std::pair{"ok", Colour::kGreen},
                               std::pair{"warning", Colour::kYellow},
                               std::pair{"error", Colour::kRed}};
  const auto& [level, colour] = kLevels.at(static_cast<std::size_t>(finding.level));
  if (finding.level == Level::kError) ++errors_;
  list_.push_back(
      {{"subject", subject}, {"level", level}, {"what", finding.what}, {"fix", finding.fix}});
  if (json_) return;
  fmt::print("{} {}: {}\n", coloured(fmt::format("{:8}", level), colour), subject,
             one_line(finding.what, 1000));
  if (!finding.fix.empty()) fmt::print("{:8} fix: {}\n", "", one_line(finding.fix, 1000));
  std::fflush(stdout);
}

void Findings::progress(const std::string& subject, const std::string& text) const {
  fmt::print(json_ ? stderr : stdout, "{:8} {}: {}\n", "...", subject, one_line(text, 1000));
  std::fflush(stdout);
}

Result<> Findings::finish() const {
  if (json_) fmt::print("{}\n", dump_json(list_, 2));
  if (errors_ > 0) return fail("the check found {}", counted(errors_, "error"));
  return {};
}

void add_check(CLI::App& app) {
  auto [command, options] =
      add_command(app, "check", "Check the config, Slurm, the broker and every source",
                  "sudo -u slurm-capacity scapacity check\n"
                  "  sudo -u slurm-capacity scapacity check --launch a100",
                  check_everything);
  auto& launch = options.launch;
  auto* pool =
      command
          .add_option(
              "--launch", launch.pool,
              "Also boot one real machine of this pool, run a job on it and release it. This "
              "costs money; without it nothing is changed")
          ->type_name("POOL");
  command.add_option("--source", launch.source, "Launch from this source only")->needs(pool);
  command.add_option("-A,--account", launch.account, "Charge the launch to this account")
      ->needs(pool);
  command.add_option("--max-wait", launch.max_wait, "Give up if no machine has joined by then")
      ->needs(pool)
      ->type_name("TIME")
      ->capture_default_str();
  add_json_flag(command, options.json);
}

}  // namespace capacity::cli
