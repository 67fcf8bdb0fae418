#include "model/charges.h"

#include <algorithm>

#include "capacity/cloud_names.h"
#include "capacity/text.h"
#include "model/wait.h"

namespace capacity {

std::optional<Quote> quote_of(const JobMemory& memory) {
  if (memory.quote) return memory.quote;
  return memory.tag ? memory.tag->quote : std::nullopt;
}

Allocation allocation_of(const Job& job) {
  return {static_cast<int>(job.nodes.size()), job.gpus, job.cpus, job.memory_mb};
}

Quote price_on(const Config& config, const Partition& partition, const Source& source,
               const Allocation& size, Seconds limit, const JobMemory& memory, Time now) {
  const auto& [pool, mode] = partition;
  const auto time = longest_charged(*pool, source, mode, limit, memory.tag ? memory.tag->keep : 0s);
  auto rate = highest_rate(config.billing, *pool, source, now, time);
  if (const auto quote = quote_of(memory)) rate = std::min(rate, quote->rate);
  const auto share = share_of(*pool, mode, size);
  return {
      .most = charge_for(rate, share, time), .per_hour = charge_for(rate, share, 1h), .rate = rate};
}

std::optional<Quote> quote_as_it_stands(const Config& config, const Job& job,
                                        const JobMemory& memory, Time now) {
  const auto quote = quote_of(memory);
  const auto partition = first_cloud_partition(config, job.partition);
  const auto* pool = partition ? partition->pool
                     : quote   ? find_pool(config, memory.tag->pool)
                               : nullptr;
  if (pool == nullptr) return std::nullopt;
  const auto mode = partition ? partition->mode : memory.tag->mode;
  const auto size = job.allocated() ? allocation_of(job) : job.asked;
  const auto limit = partition ? job.limit : limit_in_pool(*memory.tag, job.limit);
  Quote offer;
  Seconds longest = limit;
  for (const auto& source : pool->sources) {
    if (memory.tag && !contains(memory.tag->sources, source.name)) continue;
    const auto price = price_on(config, {pool, mode}, source, size, limit, memory, now);
    offer = {std::max(offer.most, price.most), std::max(offer.per_hour, price.per_hour),
             std::max(offer.rate, price.rate)};
    longest = std::max(
        longest, longest_charged(*pool, source, mode, limit, memory.tag ? memory.tag->keep : 0s));
  }
  if (!quote) return offer;
  // Until Slurm has allocated a job, only the least that it will get is known.
  const auto per_hour = charge_for(quote->rate, share_of(*pool, mode, size), 1h);
  if (per_hour > quote->per_hour || (job.allocated() && per_hour < quote->per_hour)) return offer;
  constexpr Money kCent{10'000};
  const auto most = cost_of(quote->per_hour, 1, longest);
  if (cost_of(quote->per_hour, 1, limit) <= quote->most + kCent && quote->most <= most + kCent)
    return std::nullopt;
  return Quote{most, quote->per_hour, quote->rate};
}

bool is_free(const Run& run) {
  const auto verdict = run.record.verdict;
  // Slurm calls a preemption a node failure, but whoever chose Spot chose that too.
  return verdict == Verdict::kSiteFault ||
         (verdict == Verdict::kNone && (run.outcome == "NODE_FAIL" || run.node_failed));
}

Money charged_so_far(const Run& run, Time now) {
  if (!run.started || is_free(run)) return {};
  const auto end = std::min(run.ended.value_or(now), run.stopped.value_or(Time::max()));
  auto time = std::max(end - *run.started, 0s);
  if (run.record.limit > 0s) time = std::min(time, run.record.limit);
  return run.on_dropped_nodes + cost_of(run.per_hour, 1, time);
}

std::optional<Money> hourly_share(const Config& config, const Run& run, int gpus) {
  if (run.per_hour == Money{} || run.gpus == 0) return std::nullopt;
  // A user-exclusive job pays for its whole machine.
  const auto* pool = find_pool(config, run.record.pool);
  const bool locks = pool != nullptr && run.record.mode == Mode::kUserExclusive;
  return Money{run.per_hour.micros * gpus / std::max(locks ? pool->gpus : 0, run.gpus)};
}

std::string budget_name(const Config& config, const SlurmSetup& slurm, const std::string& account) {
  const bool is_real = config.budget.accounts.contains(account) ||
                       (slurm.accounts ? slurm.accounts->contains(account) : !account.empty());
  return is_real ? account : std::string(kNoAccount);
}

}  // namespace capacity
