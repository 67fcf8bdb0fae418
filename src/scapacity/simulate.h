#pragma once

#include <string>
#include <vector>

#include "replay/baselines.h"
#include "replay/reserving.h"

// What the parts of `scapacity simulate` share.
namespace capacity::cli {

struct SimulateOptions {
  std::vector<std::string> inputs;
  std::string month;
  std::string from;
  std::string to;
  std::string columns;
  std::string delimiter;
  std::string timezone;
  std::vector<std::string> site_nodes;
  std::vector<std::string> gpu_map;
  std::string burst_after;
  std::vector<std::string> reserved_prices;
  std::string boot = "3m";
  std::vector<std::string> queue_delays;
  std::uint64_t seed = 1;
  std::string spot_trace;
  std::string resumable;
  std::string slack;
  bool compare = false;
  bool json = false;
  std::string html;
};

struct PoolToReserve {
  std::string pool;
  Money price;  // of a reserved machine-hour
  model::Reserving worth;
};

// The same jobs under another --burst-after.
struct BurstTrial {
  model::BurstSetting setting;
  model::Outcome outcome;
};

struct Simulation {
  model::Assumptions assumed;
  model::Site site;
  model::History history;
  std::string source;  // where the history came from, in words
  model::Workload workload;
  model::Outcome outcome;
  model::Outcome really;  // only the waits that the history records, of the jobs that were run
  std::vector<PoolToReserve> reserving;
  // At most one of these two has entries.
  std::vector<model::Baseline> baselines;
  std::vector<BurstTrial> trials;

  bool has_site() const { return !site.nodes.empty(); }
};

// Reads the options and the history. That fills in all before `workload`, and the reserved prices.
Result<Simulation> prepare_simulation(const Config& config, const SimulateOptions& options,
                                      billing::Problems& problems);
// From the files, or else from sacct.
Result<> load_history(const SimulateOptions& options, Simulation& simulation,
                      billing::Problems& problems);
Result<InputFile> load_input(const std::string& path);

void print_simulation(const Config& config, const Simulation& simulation);
void print_simulation_json(const Config& config, const Simulation& simulation);
std::string simulation_page(const Config& config, const Simulation& simulation);

// The words that the three reports have in common.
std::vector<std::string> describe_assumptions(const Config& config, const Simulation& simulation);
// "auto", "30m" or "as in the config"
std::string describe_bursting(const Config& config, const model::Site& site);
std::vector<std::string> describe_reserving(const Config& config, const Simulation& simulation);
// What the waste went on, in GPU-seconds.
std::vector<std::pair<std::string, std::int64_t>> causes_of(const model::Outcome& outcome);
using JobsByReason = std::vector<std::pair<std::string, std::vector<const model::PastJob*>>>;
JobsByReason commonest_reasons(const std::vector<model::Refusal>& refusals);
std::int64_t count_preemptions(const model::Outcome& outcome);
std::string_view kind_name(const model::Baseline& baseline);
// "10m" or "12 machines"
std::string setting_of(const model::Baseline& baseline);
std::string in_gpu_hours(std::int64_t gpu_seconds);
Seconds mean_wait_of(const model::Outcome& outcome);

}  // namespace capacity::cli
