#include "replay/outcome.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace capacity::model {

QueueDelays::QueueDelays(const Assumptions& assumed, std::uint64_t stream)
    : assumed_(assumed), random_(assumed.seed * 1000 + stream) {}

Seconds QueueDelays::next(const std::string& source) {
  auto mean = assumed_.queue_delays.find(source);
  if (mean == assumed_.queue_delays.end()) mean = assumed_.queue_delays.find("");
  if (mean == assumed_.queue_delays.end()) return 0s;
  // The standard's distributions differ between libraries, and a seed must mean one thing.
  const double uniform = std::ldexp(static_cast<double>(random_() >> 11U), -53);
  return std::chrono::round<Seconds>(mean->second * -std::log1p(-uniform));
}

void Outcome::pay(const Pool& pool, Money price, Seconds time) {
  cost += cost_of(price, 1, time);
  paid_gpu_seconds += pool.gpus * time.count();
}

void Outcome::run(const PastJob& job, Time start) {
  used_gpu_seconds += job.gpus * job.runs_for.count();
  waits.push_back(start - job.submit);
}

void Outcome::add(const Outcome& other) {
  cost += other.cost;
  paid_gpu_seconds += other.paid_gpu_seconds;
  used_gpu_seconds += other.used_gpu_seconds;
  for (const auto& [use, time] : other.paid_by_use) paid_by_use[use] += time;
  waits.insert(waits.end(), other.waits.begin(), other.waits.end());
  // No two pools have a source in common.
  by_source.insert(other.by_source.begin(), other.by_source.end());
  with_deadline += other.with_deadline;
  late.insert(late.end(), other.late.begin(), other.late.end());
  resumable += other.resumable;
  slices += other.slices;
  lost_gpu_seconds += other.lost_gpu_seconds;
  site_jobs += other.site_jobs;
  site_gpu_seconds += other.site_gpu_seconds;
  rentals.insert(other.rentals.begin(), other.rentals.end());
}

double Outcome::waste_percent() const {
  if (used_gpu_seconds == 0) return 0;
  return 100 * static_cast<double>(wasted_gpu_seconds()) / static_cast<double>(used_gpu_seconds);
}

double Outcome::mean_wait() const {
  if (waits.empty()) return 0;
  return static_cast<double>(std::reduce(waits.begin(), waits.end()).count()) /
         static_cast<double>(waits.size());
}

Seconds Outcome::wait_at(double share) const {
  if (waits.empty()) return 0s;
  auto sorted = waits;
  std::ranges::sort(sorted);
  const auto rank = static_cast<std::size_t>(std::ceil(share * static_cast<double>(sorted.size())));
  return sorted[std::clamp<std::size_t>(rank, 1, sorted.size()) - 1];
}

}  // namespace capacity::model
