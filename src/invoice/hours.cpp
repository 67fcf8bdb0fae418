#include "invoice/hours.h"

#include <algorithm>

namespace capacity::invoice {
namespace {

int units_of(Meter meter, const Origin& origin) {
  if (meter == Meter::kCores) return origin.cpus;
  return meter == Meter::kGpus ? origin.gpus : 1;
}

// Adds a stretch for each piece of `run` that the first `count` stretches leave out.
void add_uninvoiced(std::vector<Hours>& hours, std::size_t count, Interval run) {
  for (std::size_t i = 0; i < count && !run.empty(); ++i) {
    const auto invoiced = hours[i].when;
    if (invoiced.within(run).empty()) continue;
    if (run.from < invoiced.from) hours.push_back({{run.from, invoiced.from}});
    run.from = invoiced.to;
  }
  if (!run.empty()) hours.push_back({run});
}

}  // namespace

std::vector<Paid> paid_time(const std::vector<const Stint*>& stints, const Origin& origin,
                            const Periods& periods, Time now) {
  // Otherwise a price of 0 stands for time that the cloud does not bill.
  const bool is_free = origin.source != nullptr && origin.source->price == Money{};
  std::vector<Paid> paid;
  for (const auto* stint : stints) {
    if (stint->price == Money{} && !is_free) continue;
    for (const auto& period : periods) {
      const auto when = period.within({stint->from, stint->to.value_or(now)});
      if (!when.empty()) paid.push_back({when, stint->price, stint->count});
    }
  }
  return paid;
}

Micros time_of(const std::vector<Paid>& paid) {
  Micros time{};
  for (const auto& piece : paid) time += piece.when.length() * piece.count;
  return time;
}

Amount price_of(const std::vector<Paid>& paid) {
  Amount price;
  for (const auto& piece : paid)
    price += for_time(to_amount(piece.price), piece.when.length() * piece.count);
  return price;
}

Interval span_of(const std::vector<Paid>& paid) {
  auto span = billing::kNoTime;
  for (const auto& piece : paid) span = span.with(piece.when);
  return span;
}

Amount for_time(Amount per_hour, Micros time) {
  return per_hour.times(time.count(), Micros(1h).count());
}

std::vector<Hours> invoiced_time(std::vector<Metering> meterings, const Origin& origin) {
  std::erase_if(meterings, [&](const Metering& m) { return units_of(m.meter, origin) == 0; });
  if (meterings.empty()) return {};
  // A pool's GPUs are surer than its CPUs, of which Slurm may be given fewer.
  const auto meter = std::ranges::max(meterings, {}, &Metering::meter).meter;
  std::erase_if(meterings, [&](const Metering& m) { return m.meter != meter; });
  std::ranges::sort(meterings, {}, [](const Metering& m) { return m.when.from; });

  // A licence is billed for the same hours again, so the longest of the SKUs is the machine's time.
  std::vector<Hours> hours;
  std::map<std::uint32_t, Micros> by_sku;
  for (const auto& metering : meterings) {
    if (hours.empty() || hours.back().when.to <= metering.when.from) {
      hours.push_back({metering.when});
      by_sku.clear();
    }
    by_sku[metering.sku] += metering.time;
    Micros longest{};
    for (const auto& [sku, time] : by_sku) longest = std::max(longest, time);
    hours.back().when = hours.back().when.with(metering.when);
    hours.back().invoiced = longest / units_of(meter, origin);
  }
  return hours;
}

std::vector<Hours> missed_time(std::vector<Hours> invoiced, const std::vector<Paid>& paid,
                               Seconds look) {
  std::vector<Interval> stretches;
  stretches.reserve(paid.size());
  for (const auto& piece : paid) stretches.push_back(piece.when);
  const auto runs = united(std::move(stretches));
  auto hours = std::move(invoiced);
  const auto count = hours.size();
  for (const auto& run : runs) add_uninvoiced(hours, count, run);
  std::ranges::sort(hours, {}, [](const Hours& stretch) { return stretch.when.from; });

  std::vector<Hours> missed;
  for (auto& stretch : hours) {
    int starts_and_ends = 0;
    for (const auto& run : runs) {
      stretch.booked += run.within(stretch.when).length();
      for (const auto end : {run.from, run.to})
        starts_and_ends += stretch.when.contains(end) ? 1 : 0;
    }
    // A stretch that carries on from a missed one is part of it, however little it holds.
    const auto gap = stretch.invoiced - stretch.booked;
    const bool goes_on = !missed.empty() && missed.back().when.to == stretch.when.from &&
                         (gap > 0s) == (missed.back().invoiced > missed.back().booked);
    const bool one_sided = stretch.booked == 0s || stretch.invoiced == 0s;
    if (std::chrono::abs(gap) <= look * std::max(1, starts_and_ends) && !(goes_on && one_sided))
      continue;
    if (!goes_on) missed.push_back({stretch.when});
    missed.back().when.to = stretch.when.to;
    missed.back().booked += stretch.booked;
    missed.back().invoiced += stretch.invoiced;
  }
  return missed;
}

}  // namespace capacity::invoice
