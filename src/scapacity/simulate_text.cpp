#include "capacity/text.h"
#include "scapacity/simulate.h"
#include "scapacity/table.h"

namespace capacity::cli {
namespace {

constexpr std::size_t kMostRefusalsShown = 10;

std::string describe_waits(const model::Outcome& outcome) {
  return fmt::format("mean {}, median {}, 95% within {}, longest {}",
                     format_duration(mean_wait_of(outcome)), format_duration(outcome.wait_at(0.5)),
                     format_duration(outcome.wait_at(0.95)), format_duration(outcome.wait_at(1)));
}

void print_refusals(const char* heading, const std::vector<model::Refusal>& refusals) {
  auto commonest = commonest_reasons(refusals);
  const bool has_more = commonest.size() > kMostRefusalsShown;
  commonest.resize(std::min(commonest.size(), kMostRefusalsShown));

  Table table({heading, "GPU-HOURS", "FIRST", "REASON"});
  for (const auto& [reason, jobs] : commonest) {
    std::int64_t time = 0;
    for (const auto* job : jobs) time += job->gpus * job->runs_for.count();
    table.add({std::to_string(jobs.size()), in_gpu_hours(time), jobs.front()->label, reason});
  }
  if (!table.empty()) fmt::print("\n{}", table.text());
  if (has_more) fmt::print("--json lists the other reasons.\n");
}

void print_interruptions(const model::Outcome& outcome) {
  if (outcome.with_deadline > 0) {
    fmt::print("Late   {} of {} with a deadline", outcome.late.size(),
               counted(outcome.with_deadline, "job"));
    if (!outcome.late.empty()) {
      const auto& worst = std::ranges::max(outcome.late, {}, [](const model::LateJob& job) {
        return job.by.value_or(Seconds::max());
      });
      fmt::print("; job {} {}", one_line(worst.label, 40),
                 worst.by ? "by the most, " + format_duration(*worst.by) : "never finished");
    }
    fmt::print("\n");
  }
  if (outcome.resumable > 0) {
    fmt::print("Slices {} in {}, with {}\n", outcome.slices,
               counted(outcome.resumable, "resumable job"),
               counted(count_preemptions(outcome), "preemption"));
  }
}

void print_comparison(const Config& config, const Simulation& simulation) {
  Table table({"POLICY", "SETTING", "COST", "WASTE", "MEAN WAIT", "95% WITHIN"});
  const auto add = [&](std::string_view policy, std::string setting, const model::Outcome& result) {
    table.add({std::string(policy), std::move(setting), format_money(result.cost, config.currency),
               fmt::format("{:.2f}%", result.waste_percent()),
               format_duration(mean_wait_of(result)), format_duration(result.wait_at(0.95))});
  };
  add("this config", "", simulation.outcome);
  for (const auto& baseline : simulation.baselines) {
    add(kind_name(baseline), setting_of(baseline), baseline.outcome);
  }
  const auto best = model::timeout_waste_at(simulation.baselines, simulation.outcome.mean_wait());
  fmt::print("\n{}\n{}\n", table.text(),
             best ? fmt::format("For this mean wait, the best idle timeout wastes {:.2f}%.", *best)
                  : "No idle timeout has a mean wait as short.");
}

void print_trials(const Config& config, const Simulation& simulation) {
  Table table({"BURST AFTER", "COST", "GPU-HOURS", "MEAN WAIT", "95% WITHIN"});
  for (const auto& [setting, outcome] : simulation.trials) {
    table.add({model::format_burst_setting(setting), format_money(outcome.cost, config.currency),
               in_gpu_hours(outcome.paid_gpu_seconds), format_duration(mean_wait_of(outcome)),
               format_duration(outcome.wait_at(0.95))});
  }
  if (!table.empty()) fmt::print("\n{}", table.text());
}

// What a manager would ask comes last, where it stays on the screen.
void print_answers(const Config& config, const Simulation& simulation) {
  const auto& outcome = simulation.outcome;
  fmt::print("\nFor the jobs in {}:\n", simulation.source);
  fmt::print("Waits were       {}\n",
             simulation.really.waits.empty()
                 ? "not recorded; that takes sacct's Start, and Eligible or Submit"
                 : describe_waits(simulation.really));
  fmt::print("Would have been  {}\n", describe_waits(outcome));
  fmt::print("For              {}, with {} of {} in the cloud\n",
             format_money(outcome.cost, config.currency),
             std::ssize(outcome.waits) - outcome.site_jobs,
             counted(std::ssize(outcome.waits), "job"));
  fmt::print("Worth reserving  {}\n",
             join(describe_reserving(config, simulation), "\n                 "));
  Table table({"SOURCE", "COST", "GPU-HOURS", "PREEMPTIONS"});
  for (const auto& [name, bought] : outcome.by_source) {
    table.add({name, format_money(bought.cost, config.currency), in_gpu_hours(bought.gpu_seconds),
               std::to_string(bought.preemptions)});
  }
  if (!table.empty()) fmt::print("\n{}", table.text());
}

}  // namespace

void print_simulation(const Config& config, const Simulation& simulation) {
  const auto& outcome = simulation.outcome;
  std::vector<std::string> causes;
  for (const auto& [cause, time] : causes_of(outcome)) {
    if (time == 0 && (cause == "overlap" || cause == "lost")) continue;
    causes.push_back(in_gpu_hours(time) + " " + cause);
  }
  fmt::print("Jobs   {} run, {} not run; left out: {} with no GPU, {} never started\n",
             simulation.workload.jobs.size(), simulation.workload.refusals.size(),
             simulation.history.without_gpus, simulation.history.never_started);
  if (simulation.has_site()) {
    fmt::print("Site   ran {} for {} GPU-hours, with --burst-after {}\n",
               counted(outcome.site_jobs, "job"), in_gpu_hours(outcome.site_gpu_seconds),
               describe_bursting(config, simulation.site));
  }
  fmt::print("Cost   {} for {} GPU-hours, of which jobs used {}\n",
             format_money(outcome.cost, config.currency), in_gpu_hours(outcome.paid_gpu_seconds),
             in_gpu_hours(outcome.used_gpu_seconds));
  fmt::print("Waste  {:.2f}%, or {} GPU-hours: {}\n", outcome.waste_percent(),
             in_gpu_hours(outcome.wasted_gpu_seconds()), join(causes, ", "));
  fmt::print("Wait   {}\n", describe_waits(outcome));
  print_interruptions(outcome);
  print_refusals("NOT RUN", simulation.workload.refusals);
  print_refusals("CANNOT BURST", simulation.workload.grounded);
  if (!simulation.baselines.empty()) print_comparison(config, simulation);
  print_trials(config, simulation);
  fmt::print("\nAssumed:\n  {}\n", join(describe_assumptions(config, simulation), "\n  "));
  print_answers(config, simulation);
}

}  // namespace capacity::cli
