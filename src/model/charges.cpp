#include "model/charges.h"

#include <algorithm>

#include "capacity/cloud_names.h"
#include "capacity/text.h"
#include "model/wait.h"

namespace capacity {
namespace {

Seconds keep_of(const JobMemory& memory) { return memory.tag ? memory.tag->keep : 0s; }

bool accepts(const JobMemory& memory, const Source& source) {
  return !memory.tag || contains(memory.tag->sources, source.name);
}

// The rate that the job would be quoted now, for that payer.
Money rate_for(const Pricing& job, const Partition& partition, Seconds limit, const Payer& payer) {
  const auto& [pool, mode] = partition;
  Money highest;
  for (const auto& source : pool->sources) {
    if (!accepts(job.memory, source)) continue;
    const auto time = longest_charged(*pool, source, mode, limit, keep_of(job.memory));
    highest =
        std::max(highest, highest_rate(job.config.billing, *pool, source, job.now, time, payer));
  }
  return highest;
}

}  // namespace

std::optional<Quote> quote_of(const JobMemory& memory) {
  if (memory.quote) return memory.quote;
  return memory.tag ? memory.tag->quote : std::nullopt;
}

Allocation allocation_of(const Job& job) {
  return {static_cast<int>(job.nodes.size()), job.gpus, job.cpus, job.memory_mb};
}

Payer payer_of(const Job& job, const SlurmSetup& slurm) {
  return settled({job.account, job.qos, slurm.cluster});
}

std::optional<Money> most_rate_of(const Pricing& job, const Partition& partition, Seconds limit) {
  const auto quote = quote_of(job.memory);
  if (!quote) return std::nullopt;
  auto quoted = job.payer;
  if (!quote->payer.account.empty()) quoted.account = quote->payer.account;
  if (!quote->payer.qos.empty()) quoted.qos = quote->payer.qos;
  if (quoted.account == job.payer.account && quoted.qos == job.payer.qos) return quote->rate;
  // Both are by today's tariff, so that a change of that alone raises nothing.
  const auto rate = rate_for(job, partition, limit, job.payer);
  return rate > rate_for(job, partition, limit, quoted) ? std::max(rate, quote->rate) : quote->rate;
}

Quote price_on(const Pricing& job, const Partition& partition, const Source& source,
               const Allocation& size, Seconds limit) {
  const auto& [pool, mode] = partition;
  const auto time = longest_charged(*pool, source, mode, limit, keep_of(job.memory));
  auto rate = highest_rate(job.config.billing, *pool, source, job.now, time, job.payer);
  rate = std::min(rate, most_rate_of(job, partition, limit).value_or(rate));
  const auto share = share_of(*pool, mode, size);
  return {
      .most = charge_for(rate, share, time), .per_hour = charge_for(rate, share, 1h), .rate = rate};
}

Quote at_own_rate(const Pricing& job, const Partition& partition, Seconds limit, Quote quote) {
  if (!depends_on_payer(job.config.billing)) return quote;
  const auto rate = rate_for(job, partition, limit, job.payer);
  if (rate >= quote.rate) return quote;
  for (auto* amount : {&quote.most, &quote.per_hour}) {
    amount->micros = static_cast<std::int64_t>(
        (Wide{amount->micros} * rate.micros + quote.rate.micros - 1) / quote.rate.micros);
  }
  quote.rate = rate;
  return quote;
}

std::optional<Restated> quote_as_it_stands(const Pricing& pricing, const Job& job) {
  using Cause = Restated::Cause;
  const JobMemory& memory = pricing.memory;
  const auto quote = quote_of(memory);
  const auto in = first_cloud_partition(pricing.config, job.partition);
  const auto* pool = in ? in->pool : quote ? find_pool(pricing.config, memory.tag->pool) : nullptr;
  if (pool == nullptr) return std::nullopt;
  const Partition partition{pool, in ? in->mode : memory.tag->mode};
  const auto size = job.allocated() ? allocation_of(job) : job.asked;
  const auto limit = in ? job.limit : limit_in_pool(*memory.tag, job.limit);
  Money most;
  Seconds longest = limit;
  for (const auto& source : pool->sources) {
    if (!accepts(memory, source)) continue;
    most = std::max(most, price_on(pricing, partition, source, size, limit).most);
    longest =
        std::max(longest, longest_charged(*pool, source, partition.mode, limit, keep_of(memory)));
  }
  if (!quote) return Restated{Cause::kNoQuote, most};
  if (most_rate_of(pricing, partition, limit) > quote->rate) return Restated{Cause::kPayer, most};
  // Until Slurm has allocated a job, only the least that it will get is known.
  const auto per_hour = charge_for(quote->rate, share_of(*pool, partition.mode, size), 1h);
  if (per_hour > quote->per_hour || (job.allocated() && per_hour < quote->per_hour))
    return Restated{Cause::kSize, most};
  constexpr Money kCent{10'000};
  const auto own = at_own_rate(pricing, partition, limit, *quote);
  if (cost_of(quote->per_hour, 1, limit) > quote->most + kCent ||
      quote->most > cost_of(quote->per_hour, 1, longest) + kCent)
    return Restated{Cause::kTimeLimit, cost_of(own.per_hour, 1, longest)};
  if (own.rate < quote->rate) return Restated{Cause::kPayer, own.most};
  return std::nullopt;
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
