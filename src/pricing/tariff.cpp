#include "pricing/tariff.h"

#include <algorithm>

namespace capacity::billing {
namespace {

Interval days_in_force(const RateRule& rate, const Zone& zone) {
  return {rate.from ? zone.start_of(*rate.from) : kAllTime.from,
          rate.until ? zone.start_of(*rate.until + std::chrono::days{1}) : kAllTime.to};
}

}  // namespace

std::int64_t Tariff::Entry::parts(std::int64_t gpu_parts, std::int64_t job_cpus,
                                  std::int64_t job_mb) const {
  if (unit == Unit::kGpu) return gpu_parts;
  // Rounded up, so that a share just over a whole number of units is never taken for it.
  const auto share = [](std::int64_t parts, std::int64_t of) {
    return of == 0 ? 0 : (parts + of - 1) / of;
  };
  const auto largest = std::max(
      {share(gpu_parts, gpus), share(job_cpus * kWhole, cpus), share(job_mb * kWhole, memory_mb)});
  return for_gpus ? share(largest, kWhole) * kWhole : largest;
}

Tariff::Tariff(const Config& config, const Zone& zone, Names& names) {
  const auto add = [&](const RateRule& rate) -> Entry& {
    return entries_.emplace_back(Entry{.pool = names.of(rate.pool),
                                       .gpu = names.of(rate.gpu),
                                       .valid = days_in_force(rate, zone),
                                       .rate = rate.rate.value_or(Money{})});
  };
  const auto per_machine = [](Entry& entry, const Pool& pool) {
    entry.unit = Unit::kMachine;
    entry.for_gpus = false;
    entry.cpus = pool.cpus;
  };
  for (const auto& unit : config.billing.service_units) {
    auto& entry = add(unit.terms);
    entry.unit = Unit::kServiceUnit;
    entry.name = names.of(unit.name);
    entry.for_gpus = unit.gpus > 0;
    entry.gpus = unit.gpus;
    entry.cpus = unit.cpus;
    entry.memory_mb = unit.memory_mb;
  }
  for (const auto& rate : config.billing.rates) {
    if (!rate.rate) continue;
    auto& entry = add(rate);
    const auto pool = std::ranges::find(config.pools, rate.pool, &Pool::name);
    if (pool != config.pools.end() && pool->gpus == 0 && rate.gpu.empty())
      per_machine(entry, *pool);
  }
  for (const auto& pool : config.pools) {
    if (pool.sources.empty() && pool.rate == Money{}) continue;
    auto& entry = add({.pool = pool.name, .rate = pool.rate});
    if (pool.gpus == 0) per_machine(entry, pool);
  }
  std::ranges::stable_sort(entries_, {}, [](const Entry& entry) {
    return std::pair(entry.pool == Name{}, entry.gpu == Name{});
  });
}

bool Tariff::charges_cpus(Name pool) const {
  return std::ranges::any_of(entries_, [&](const Entry& entry) {
    return !entry.for_gpus && (entry.pool == Name{} || entry.pool == pool);
  });
}

const Tariff::Entry* Tariff::find(Name pool, std::optional<Name> gpu, Time time) const {
  for (const auto& entry : entries_) {
    if (entry.for_gpus == gpu.has_value() && (entry.pool == Name{} || entry.pool == pool) &&
        (entry.gpu == Name{} || entry.gpu == gpu) && entry.valid.contains(time)) {
      return &entry;
    }
  }
  return nullptr;
}

std::vector<Time> Tariff::changes() const {
  std::vector<Time> times;
  for (const auto& entry : entries_) times.insert(times.end(), {entry.valid.from, entry.valid.to});
  return times;
}

}  // namespace capacity::billing
