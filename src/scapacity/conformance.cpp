#include "conformance/conformance.h"

#include <unistd.h>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <random>
#include <thread>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "scapacity/command.h"
#include "system/clock.h"
#include "system/files.h"

namespace capacity::cli {
namespace {

struct ConformanceOptions {
  std::string source;
  std::string max_cost;
  std::string timeout = "20m";
  std::string zone;
  std::string output;
  bool yes = false;
  bool clean = false;
};

std::atomic<bool> conformance_interrupted = false;

// Once machines may exist, nothing that a terminal does may end or stop us before they have gone.
bool agree_to_spend(bool yes) {
  if (!yes) {
    if (isatty(STDIN_FILENO) == 0) return false;
    std::cout << "Type yes to go ahead: " << std::flush;
    std::string answer;
    if (!std::getline(std::cin, answer) || lower(trim(answer)) != "yes") return false;
  }
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    std::signal(signal, [](int) {
      constexpr std::string_view kWords = "It stops when all that was ordered is released.\n";
      conformance_interrupted = true;
      [[maybe_unused]] const auto written = write(STDERR_FILENO, kWords.data(), kWords.size());
    });
  }
  for (const int signal : {SIGPIPE, SIGTSTP, SIGTTOU}) std::signal(signal, SIG_IGN);
  return true;
}

void set_aside(const std::string& file) {
  std::error_code ignored;
  int number = 1;
  while (std::filesystem::exists(fmt::format("{}.{}", file, number), ignored)) ++number;
  std::filesystem::rename(file, fmt::format("{}.{}", file, number), ignored);
}

Result<> try_conformance(const Config& config, const ConformanceOptions& options) {
  const auto* source = find_source(config, options.source);
  if (source == nullptr) {
    return fail("there is no source '{}'; `scapacity status` lists them",
                one_line(options.source, 40));
  }
  const auto& pool = *find_pool(config, source->pool);
  const CloudContext cloud{config.install_id, config.clouds.at(source->cloud), wall_clock,
                           config.pools};
  const auto output =
      options.output.empty() ? "conformance-" + source->name + ".txt" : options.output;
  bool saved = false;
  const conformance::Host host{
      .open = [&] { return conformance::open_provider(cloud, pool, *source); },
      .now = wall_clock,
      .sleep = [](Seconds time) { std::this_thread::sleep_for(time); },
      .interrupted = [] { return conformance_interrupted.load(); },
      // Unlike fmt::print, this does not throw when the terminal has gone.
      .say = [](const std::string& line) { std::cout << line << '\n'
                                                     << std::flush; },
      .confirm = [&] { return agree_to_spend(options.yes); },
      .save =
          [&](const std::string& report) {
            // An earlier report has cost money, so it is kept.
            if (!std::exchange(saved, true)) set_aside(output);
            return write_file(output, report, 0600);
          }};
  if (options.clean) return conformance::clean(*source, host);

  if (options.max_cost.empty()) return fail("say with --max-cost the most that this may spend");
  const auto max_cost = parse_money(options.max_cost);
  if (!max_cost) return fail("--max-cost: {}", max_cost.error());
  const auto timeout = parse_duration(options.timeout);
  if (!timeout) return fail("--timeout: {}", timeout.error());
  std::error_code ignored;
  if (const auto status = std::filesystem::symlink_status(output, ignored);
      std::filesystem::exists(status) && !std::filesystem::is_regular_file(status)) {
    return fail("{} is not a plain file; name one with --output", output);
  }
  std::random_device random;
  return conformance::run(
      {.pool = pool,
       .source = *source,
       .currency = config.currency,
       .max_cost = *max_cost,
       .timeout = *timeout,
       .zone = options.zone,
       .key_prefix = fmt::format("t{:08x}{:04x}", random(), random() % 0x10000),
       .heading = fmt::format("scapacity " CAPACITY_VERSION " tries {} ({} {}), and reports in {}",
                              source->name, cloud.config.kind, source->kind, output)},
      host);
}

}  // namespace

void add_conformance(CLI::App& app) {
  auto [command, options] = add_command(
      app, "conformance",
      "Order and release a few real machines of one source, and report whether its cloud behaves "
      "as the broker expects. This costs money",
      "sudo -u slurm-capacity scapacity conformance flex --max-cost 30 --output /tmp/flex.txt",
      try_conformance);
  command.add_option("source", options.source, "The source's name")->required();
  auto* cost = command.add_option("--max-cost", options.max_cost, "Refuse if it could cost more")
                   ->type_name("AMOUNT");
  command.add_flag("-y,--yes", options.yes, "Do not ask before ordering");
  command
      .add_option("-o,--output", options.output, "The report, in place of conformance-SOURCE.txt")
      ->type_name("FILE");
  command
      .add_option("--timeout", options.timeout, "When to stop the trials and release everything")
      ->type_name("TIME")
      ->capture_default_str();
  command.add_option("--zone", options.zone, "One of the source's zones, in place of its first");
  command.add_flag("--clean", options.clean, "Only release what a killed run has left")
      ->excludes(cost);
}

}  // namespace capacity::cli
