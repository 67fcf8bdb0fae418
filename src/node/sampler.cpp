#include "node/sampler.h"

#include <algorithm>

namespace capacity::node {
namespace {

// After a longer silence, or a step of the clock, we cannot say what the GPUs did meanwhile.
constexpr Seconds kLongestGap = 10s;

}  // namespace

std::vector<MeterRecord> Sampler::add(Time now, const std::vector<std::optional<bool>>& busy,
                                      const std::vector<MeterRecord>& runs) {
  if (now < last_ || now - last_ > kLongestGap) *this = Sampler(interval_, now);
  last_ = now;
  int gpu = 0;
  for (const auto& reading : busy) {
    auto& seen = seen_[gpu++];
    if (reading != false) seen = std::max(seen, reading ? Seen::kBusy : Seen::kUnknown);
  }
  if (now - from_ < interval_) return {};

  std::vector<MeterRecord> samples;
  for (const auto& run : runs) {
    if (auto sample = sample_for(run, now)) samples.push_back(std::move(*sample));
  }
  *this = Sampler(interval_, now);
  return samples;
}

std::optional<MeterRecord> Sampler::sample_for(const MeterRecord& run, Time now) const {
  MeterRecord sample{MeterRecord::Kind::kSample, run.node, run.job, run.restarts, now};
  sample.span = now - std::max(from_, run.time);
  for (const int gpu : run.gpus) {
    const auto seen = seen_.find(gpu);
    if (seen == seen_.end() || seen->second == Seen::kUnknown) continue;
    sample.gpus.push_back(gpu);
    if (seen->second == Seen::kIdle) sample.idle.push_back(gpu);
  }
  if (sample.gpus.empty() || sample.span <= 0s) return std::nullopt;
  return sample;
}

}  // namespace capacity::node
