#include "scapacity/simulate.h"

#include <date/tz.h>
#include <atomic>
#include <future>
#include <thread>

#include "accounts/accounts.h"
#include "capacity/text.h"
#include "pricing/zones.h"
#include "replay/replay.h"
#include "scapacity/command.h"
#include "system/files.h"
#include "system/progress.h"

namespace capacity::cli {
namespace {

Result<model::ReplayOptions> replay_options(const Config& config) {
  for (const auto& pool : config.pools) {
    for (const auto& window : pool.windows) {
      const auto zone = billing::load_zone(window.time_zone);
      if (!zone) return fail("window {}: {}", window.name, zone.error());
    }
  }
  return model::ReplayOptions{
      .occurrence = [](const Pool& pool, const RecurringWindow& window, Time now) {
        return next_occurrence(pool, window, *date::locate_zone(window.time_zone), now);
      }};
}

std::vector<BurstTrial> usual_trials() {
  using enum BurstAfter::Kind;
  std::vector<BurstTrial> trials;
  for (const Seconds time : std::array<Seconds, 5>{0s, 15min, 1h, 4h, kDay})
    trials.push_back({{{kTime, time}}});
  for (const auto kind : {kAuto, kNever}) trials.push_back({{{kind}}});
  return trials;
}

Result<> run_trial(const Config& config, const Simulation& simulation,
                   const model::ReplayOptions& replaying, BurstTrial& trial) {
  if (model::format_burst_setting(trial.setting) == describe_bursting(config, simulation.site)) {
    trial.outcome = simulation.outcome;
    return {};
  }
  auto site = simulation.site;
  site.burst = trial.setting;
  auto workload = model::place_history(config, simulation.history, site);
  return model::replay(config, workload, simulation.assumed, replaying)
      .map([&](model::Outcome outcome) { trial.outcome = std::move(outcome); });
}

Result<> run_trials(const Config& config, const model::ReplayOptions& replaying,
                    Simulation& simulation) {
  auto trials = usual_trials();
  std::atomic<std::size_t> next = 0;
  const auto work = [&]() -> Result<> {
    for (auto i = next++; i < trials.size(); i = next++) {
      if (auto ran = run_trial(config, simulation, replaying, trials[i]); !ran) return ran;
    }
    return {};
  };
  std::vector<std::future<Result<>>> workers(
      std::clamp<std::size_t>(std::thread::hardware_concurrency(), 1, trials.size()));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) {
    if (auto ran = worker.get(); !ran) return ran;
  }
  simulation.trials = std::move(trials);
  return {};
}

void look_back(Simulation& simulation) {
  const auto& jobs = simulation.workload.jobs;
  if (jobs.empty()) return;
  for (const auto& job : jobs) {
    if (job.past->waited) simulation.really.waits.push_back(*job.past->waited);
  }
  const auto period = simulation.history.period.value_or(
      billing::Interval{jobs.front().past->submit, jobs.back().past->submit});
  for (auto& [pool, price, worth] : simulation.reserving) {
    if (const auto rented = simulation.outcome.rentals.find(pool);
        rented != simulation.outcome.rentals.end())
      worth = model::worth_reserving(rented->second, period, price);
  }
}

Result<> run_simulation(const Config& config, const SimulateOptions& options,
                        Simulation& simulation) {
  const auto replaying = replay_options(config);
  if (!replaying) return tl::unexpected(replaying.error());
  simulation.workload = model::place_history(config, simulation.history, simulation.site);
  Progress progress("scapacity");
  auto watched = *replaying;
  watched.progress = [&, all = simulation.workload.jobs.size()](std::size_t ended) {
    progress.say(fmt::format("replayed {} of {} jobs", ended, all));
  };
  auto outcome = model::replay(config, simulation.workload, simulation.assumed, watched);
  if (!outcome) return tl::unexpected(outcome.error());
  simulation.outcome = std::move(*outcome);
  look_back(simulation);
  if ((!options.compare && options.html.empty()) || simulation.workload.jobs.empty()) return {};
  progress.say("running the other policies");
  if (simulation.has_site()) return run_trials(config, *replaying, simulation);
  if (simulation.assumed.spot.zones.empty())
    simulation.baselines = model::run_baselines(config, simulation.workload, simulation.assumed);
  return {};
}

// A job's rates decide which pool it gets.
Config with_classes(Config config) {
  if (!needs_classes(config.billing)) return config;
  const auto accounts = billing::load_accounts(config.billing.accounts);
  if (accounts) config.billing.classes = billing::classes_of(*accounts);
  if (!accounts) {
    fmt::print(stderr, "scapacity: warning: every account counts as of the dearest class: {}\n",
               accounts.error());
  }
  return config;
}

Result<> simulate(const Config& file, const SimulateOptions& options) {
  const auto config = with_classes(file);
  billing::Problems problems;
  auto simulation = prepare_simulation(config, options, problems);
  if (!simulation) return tl::unexpected(simulation.error());
  for (const auto& text : problems.warnings()) fmt::print(stderr, "scapacity: warning: {}\n", text);
  for (const auto& text : problems.errors()) fmt::print(stderr, "scapacity: {}\n", text);
  if (auto ran = run_simulation(config, options, *simulation); !ran) return ran;
  (options.json ? print_simulation_json : print_simulation)(config, *simulation);
  if (!options.html.empty()) {
    if (auto written = write_file(options.html, simulation_page(config, *simulation)); !written)
      return fail("--html: {}", written.error());
  }
  if (problems.has_errors())
    return fail("the figures leave out the records that could not be read");
  return {};
}

void add_history_options(CLI::App& command, SimulateOptions& options) {
  auto* input =
      command
          .add_option("--input", options.inputs,
                      "sacct's output as sbill reads it, or a CSV trace; - for standard input")
          ->type_name("FILE");
  auto* month =
      command
          .add_option("--month", options.month, "Ask sacct for this month; by default, the last")
          ->type_name("YYYY-MM")
          ->excludes(input);
  auto* from = command.add_option("--from", options.from, "Ask sacct for the jobs since then")
                   ->type_name("DATE")
                   ->excludes(input, month);
  command.add_option("--to", options.to, "End of that period, not included")
      ->type_name("DATE")
      ->needs(from);
}

void add_site_options(CLI::App& command, SimulateOptions& options) {
  auto* nodes =
      command
          .add_option(
              "--site-nodes", options.site_nodes,
              "The site's own nodes, as 72x8 or 4x8,gpu=v100,cpus=64,memory=512G; may be repeated")
          ->type_name("NODESxGPUS");
  command
      .add_option("--gpu-map", options.gpu_map,
                  "The pools' GPU type that stands in for one of the history's, or any")
      ->type_name("OLD=NEW");
  command
      .add_option("--burst-after", options.burst_after,
                  "When jobs leave the site's nodes; by default as the config's [burst] tables "
                  "say, or else auto")
      ->type_name("TIME|auto|never")
      ->needs(nodes);
  command
      .add_option("--reserved-price", options.reserved_prices,
                  "What a reserved machine-hour costs; by default 60% of the price on demand")
      ->type_name("N%|POOL=PRICE");
}

}  // namespace

void add_simulate(CLI::App& app) {
  auto [command, options] = add_command(
      app, "simulate", "Replay a job history, and report cost, waste and waits",
      "scapacity simulate --month 2027-03 --site-nodes 72x8 --html march.html", simulate);
  add_history_options(command, options);
  add_site_options(command, options);
  command.add_option("--html", options.html, "Also write a page that draws cost against wait")
      ->type_name("FILE");
  auto* compare = command.add_flag("--compare", options.compare,
                                   "Also run a machine per job, idle timeouts and fixed fleets; "
                                   "with --site-nodes, other times to burst");
  command
      .add_option("--spot-trace", options.spot_trace,
                  "When each zone has Spot, and at what price, as CSV")
      ->type_name("FILE")
      ->excludes(compare);
  command.add_flag("--resumable", options.resumable,
                   "Submit every job with --resumable, or with --resumable=TIME");
  command
      .add_option("--slack", options.slack,
                  "Give every job a deadline, this long after its time limit would end if it "
                  "started at once")
      ->type_name("TIME");
  command.add_option("--boot", options.boot, "How long a machine takes to boot")
      ->type_name("TIME")
      ->capture_default_str();
  command
      .add_option("--queue-delay", options.queue_delays,
                  "The mean wait of an order in the cloud's queue, at one source or at all")
      ->type_name("[SOURCE=]TIME");
  command.add_option("--seed", options.seed, "Decides the queue delays")->capture_default_str();
  command.add_option("--columns", options.columns, "The columns of sacct output with no header")
      ->needs("--input");
  command.add_option("--delimiter", options.delimiter, "The delimiter of sacct output")
      ->needs("--input");
  command.add_option("--timezone", options.timezone, "The zone of sacct's times; by default, ours");
  add_json_flag(command, options.json);
  // An unset shell variable must not pass for the default.
  for (const char* name : {"--month", "--from", "--to", "--burst-after", "--html"}) {
    command.get_option(name)->check(
        [](const std::string& text) { return text.empty() ? "it is empty" : ""; });
  }
}

}  // namespace capacity::cli
