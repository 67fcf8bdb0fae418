#include <cmath>

#include "capacity/text.h"
#include "scapacity/simulate.h"

namespace capacity::cli {

std::vector<std::string> describe_assumptions(const Config& config, const Simulation& simulation) {
  const auto& jobs = simulation.history.jobs;
  const auto& assumed = simulation.assumed;
  const auto unlimited = std::ranges::count(jobs, 0s, &model::PastJob::limit);
  std::vector<std::string> delays;
  for (const auto& [source, mean] : assumed.queue_delays) {
    const auto* rest = assumed.queue_delays.size() > 1 ? "other sources" : "every source";
    delays.push_back(
        fmt::format("{} at {}", format_duration(mean), source.empty() ? rest : source));
  }
  std::vector<std::string> lines{
      unlimited == 0
          ? "Time limits are the history's own."
          : fmt::format("For {} with no time limit, it is the smallest of {} that covers the run.",
                        counted(unlimited, "job"), model::usual_time_limits()),
      fmt::format("A machine is paid for from its grant, and boots in {}.",
                  format_duration(assumed.boot)),
      delays.empty()
          ? "No order waits in a cloud's queue."
          : fmt::format("Each order queues for a random time (seed {}), with a mean of {}.",
                        assumed.seed, join(delays, ", ")),
      assumed.spot.zones.empty()
          ? "No source runs out, no machine fails, and reservations cost only while they are used."
          : "Only Spot runs out, with no notice, and reservations cost only while they are used.",
      "Jobs start in order of submission, with no dependencies, Slurm limits or budgets."};
  if (simulation.has_site()) {
    lines.push_back(fmt::format(
        "The site's {} are one partition with Slurm's default backfill, and cost nothing.",
        counted(simulation.site.gpus(), "GPU")));
    lines.emplace_back("A job runs for as long in the cloud as it did on the site.");
  }
  std::vector<std::string> prices;
  for (const auto& [pool, price, worth] : simulation.reserving) {
    if (simulation.outcome.rentals.contains(pool))
      prices.push_back(fmt::format("{} in {}", format_money(price, config.currency), pool));
  }
  if (!prices.empty())
    lines.push_back(
        fmt::format("A reserved machine is paid for every hour, at {}.", join(prices, ", ")));
  return lines;
}

std::string describe_bursting(const Config& config, const model::Site& site) {
  if (site.burst) return model::format_burst_setting(*site.burst);
  return config.bursts.empty() ? "auto" : "as in the config";
}

std::vector<std::string> describe_reserving(const Config& config, const Simulation& simulation) {
  std::vector<std::string> lines;
  for (const auto& [pool, price, worth] : simulation.reserving) {
    if (worth.machines == 0) continue;
    lines.push_back(fmt::format("{} of {} at {} an hour: {:.0f}% used, saving {}",
                                counted(worth.machines, "machine"), pool,
                                format_money(price, config.currency), 100 * worth.in_use,
                                format_money(worth.saves, config.currency)));
  }
  if (lines.empty()) lines.emplace_back("none: no machine would be used enough to repay its price");
  return lines;
}

std::vector<std::pair<std::string, std::int64_t>> causes_of(const model::Outcome& outcome) {
  auto paid = outcome.paid_by_use;
  const auto on_nodes = paid[Use::kJob] + paid[Use::kShared] + paid[Use::kLocked];
  return {{"booting", paid[Use::kBoot] + paid[Use::kLostRace] + paid[Use::kFault]},
          {"spare", paid[Use::kIdle]},
          {"kept", paid[Use::kKept] + paid[Use::kWindow]},
          {"unallocated", on_nodes - outcome.used_gpu_seconds - outcome.lost_gpu_seconds},
          {"overlap", paid[Use::kOverlap]},
          {"lost", paid[Use::kLost] + outcome.lost_gpu_seconds}};
}

JobsByReason commonest_reasons(const std::vector<model::Refusal>& refusals) {
  std::map<std::string, std::vector<const model::PastJob*>> by_reason;
  for (const auto& refusal : refusals) by_reason[refusal.reason].push_back(refusal.past);
  JobsByReason commonest(by_reason.begin(), by_reason.end());
  std::ranges::stable_sort(commonest, std::greater{},
                           [](const auto& one) { return one.second.size(); });
  return commonest;
}

std::int64_t count_preemptions(const model::Outcome& outcome) {
  std::int64_t count = 0;
  for (const auto& [name, bought] : outcome.by_source) count += bought.preemptions;
  return count;
}

std::string_view kind_name(const model::Baseline& baseline) {
  constexpr std::array kNames{"machine per job", "idle timeout, exact shapes",
                              "idle timeout, largest shape", "fixed fleet"};
  return kNames.at(static_cast<std::size_t>(baseline.kind));
}

std::string setting_of(const model::Baseline& baseline) {
  if (baseline.machines > 0) return counted(baseline.machines, "machine");
  return baseline.timeout > 0s ? format_duration(baseline.timeout) : "";
}

std::string in_gpu_hours(std::int64_t gpu_seconds) {
  return fmt::format("{:.1f}", static_cast<double>(gpu_seconds) / 3600);
}

Seconds mean_wait_of(const model::Outcome& outcome) {
  return Seconds{std::llround(outcome.mean_wait())};
}

}  // namespace capacity::cli
