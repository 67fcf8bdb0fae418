#include "base/json.h"
#include "scapacity/simulate.h"

namespace capacity::cli {
namespace {

Json waits_json(const model::Outcome& outcome) {
  return {{"mean_wait", outcome.mean_wait()},
          {"median_wait", outcome.wait_at(0.5)},
          {"p95_wait", outcome.wait_at(0.95)},
          {"longest_wait", outcome.wait_at(1)}};
}

Json outcome_json(const model::Outcome& outcome) {
  auto json = waits_json(outcome);
  json.update({{"cost", outcome.cost},
               {"paid_gpu_seconds", outcome.paid_gpu_seconds},
               {"used_gpu_seconds", outcome.used_gpu_seconds},
               {"wasted_gpu_seconds", outcome.wasted_gpu_seconds()},
               {"waste_percent", outcome.waste_percent()}});
  return json;
}

Json refusals_json(const std::vector<model::Refusal>& refusals) {
  auto json = Json::array();
  for (const auto& refusal : refusals)
    json.push_back({{"job", refusal.past->label}, {"reason", refusal.reason}});
  return json;
}

void add_interruptions(Json& json, const model::Outcome& outcome) {
  json["jobs"].update({{"with_deadline", outcome.with_deadline},
                       {"late", outcome.late.size()},
                       {"resumable", outcome.resumable}});
  json["late"] = Json::array();
  for (const auto& job : outcome.late) json["late"].push_back({{"job", job.label}, {"by", job.by}});
  json["slices"] = outcome.slices;
  json["preemptions"] = count_preemptions(outcome);
  json["sources"] = Json::object();
  for (const auto& [name, bought] : outcome.by_source) {
    json["sources"][name] = {{"cost", bought.cost},
                             {"paid_gpu_seconds", bought.gpu_seconds},
                             {"preemptions", bought.preemptions}};
  }
}

void add_site(Json& json, const Config& config, const Simulation& simulation) {
  if (!simulation.has_site()) return;
  json["site"] = {{"gpus", simulation.site.gpus()},
                  {"burst_after", describe_bursting(config, simulation.site)},
                  {"jobs", simulation.outcome.site_jobs},
                  {"used_gpu_seconds", simulation.outcome.site_gpu_seconds},
                  {"cannot_burst", refusals_json(simulation.workload.grounded)}};
  for (const auto& [setting, outcome] : simulation.trials) {
    json["bursting"].emplace_back(outcome_json(outcome))["burst_after"] =
        model::format_burst_setting(setting);
  }
}

}  // namespace

void print_simulation_json(const Config& config, const Simulation& simulation) {
  auto json = outcome_json(simulation.outcome);
  json["currency"] = config.currency;
  json["jobs"] = {{"run", simulation.workload.jobs.size()},
                  {"not_run", simulation.workload.refusals.size()},
                  {"without_gpus", simulation.history.without_gpus},
                  {"never_started", simulation.history.never_started}};
  json["not_run"] = refusals_json(simulation.workload.refusals);
  for (const auto& [cause, time] : causes_of(simulation.outcome)) json["wasted_on"][cause] = time;
  add_interruptions(json, simulation.outcome);
  add_site(json, config, simulation);
  json["real_waits"] = simulation.really.waits.empty() ? Json() : waits_json(simulation.really);
  if (!json["real_waits"].is_null()) json["real_waits"]["jobs"] = simulation.really.waits.size();
  json["reserve"] = Json::object();
  for (const auto& [pool, price, worth] : simulation.reserving) {
    json["reserve"][pool] = {{"machines", worth.machines},
                             {"price", price},
                             {"saves", worth.saves},
                             {"in_use", worth.in_use}};
  }
  json["assumed"] = describe_assumptions(config, simulation);
  for (const auto& baseline : simulation.baselines) {
    auto& row = json["baselines"].emplace_back(outcome_json(baseline.outcome));
    row["policy"] = kind_name(baseline);
    if (baseline.timeout > 0s) row["timeout"] = baseline.timeout;
    if (baseline.machines > 0) row["machines"] = baseline.machines;
  }
  if (!simulation.baselines.empty()) {
    json["timeout_waste_percent"] =
        model::timeout_waste_at(simulation.baselines, simulation.outcome.mean_wait());
  }
  fmt::print("{}\n", dump_json(json, 2));
}

}  // namespace capacity::cli
