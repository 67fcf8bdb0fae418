#include "reconcile/choose/patience.h"

namespace capacity::reconciling {
namespace {

// Slurm expects every job to run to its limit, so most waits are far shorter than this allows.
constexpr double kWaitPerGpuHour = 0.75;

// How dear a pool is beside the dearest GPUs that the site can rent, from 0 to 1.
double dearness(const Config& config, const Pool& pool) {
  Money dearest = pool.rate;
  for (const auto& other : config.pools) {
    if (other.gpus > 0 && !other.sources.empty()) dearest = std::max(dearest, other.rate);
  }
  if (pool.rate == dearest) return 1;
  return static_cast<double>(pool.rate.micros) / static_cast<double>(dearest.micros);
}

// There is no cap. Slurm's forecasts for the dearest jobs would pass any, and send them all away.
Seconds patience_of(const Config& config, const Choice& choice, Seconds limit) {
  const auto* pool = find_pool(config, choice.pool);
  const auto units = choice.size.gpus > 0 ? choice.size.gpus : choice.size.machines;
  const auto patience = limit * (kWaitPerGpuHour * static_cast<double>(units) *
                                 (pool == nullptr ? 1 : dearness(config, *pool)));
  return patience < kLongestDuration ? std::chrono::round<Seconds>(patience) : kLongestDuration;
}

}  // namespace

Time time_to_burst(const View& view, const Job& job, const Tag& tag, Seconds waited) {
  const BurstAfter& after = tag.burst->after;
  if (after.kind == BurstAfter::Kind::kTime) return view.now + after.time - waited;
  const Time due = view.now + patience_of(view.config, tag.choices.front(), job.limit) - waited;
  return job.start > due ? std::min(due, view.now) : due;
}

}  // namespace capacity::reconciling
