#include "replay/spot_trace.h"

#include <algorithm>
#include <array>

#include "capacity/text.h"

namespace capacity::model {
namespace {

constexpr std::size_t kMostOffers = 10'000'000;

enum SpotColumn { kTime, kZone, kAvailable, kSpotPrice, kOnDemandPrice };
constexpr std::array<CsvColumn, 5> kSpotColumns{{
    {"time_s", CsvColumn::Role::kKey},
    {"zone"},
    {"available"},
    {"spot_price", CsvColumn::Role::kKey},
    {"on_demand_price"},
}};

Result<Offer> read_offer(const CsvRow& row, Time start) {
  const auto time = row.count(kTime, kLongestDuration.count());
  if (!time) return tl::unexpected(time.error());
  if (row.cells[kZone].empty()) return fail("zone is empty; name it in every row");
  const auto available = lower(row.cells[kAvailable]);
  const bool is_up = available == "1" || available == "true";
  if (!is_up && available != "0" && available != "false")
    return fail("available is '{}'; write 1 or 0", one_line(row.cells[kAvailable], 40));
  const auto spot = row.money(kSpotPrice);
  if (!spot) return tl::unexpected(spot.error());
  return row.money(kOnDemandPrice).map([&](Money on_demand) {
    return Offer{start + Seconds{*time}, is_up, *spot, on_demand};
  });
}

// The last offer that was made by then, or else the first.
auto offer_at(const std::vector<Offer>& offers, Time time) {
  const auto next = std::ranges::upper_bound(offers, time, {}, &Offer::from);
  return next == offers.begin() ? next : next - 1;
}

}  // namespace

Time SpotZone::available_until(Time now) const {
  if (now < offers.front().from) return now;
  const auto is_down = [](const Offer& offer) { return !offer.available; };
  return std::max(now, std::find_if(offer_at(offers, now), offers.end() - 1, is_down)->from);
}

Money SpotZone::cost(Money Offer::*price, Time from, Time to) const {
  Money sum;
  for (auto offer = offer_at(offers, from); from < to; ++offer) {
    const auto until = offer + 1 == offers.end() ? to : std::min(to, offer[1].from);
    sum += cost_of(*offer.*price, 1, until - from);
    from = until;
  }
  return sum;
}

Result<SpotTrace> read_spot_trace(const InputFile& file, Time start) {
  SpotTrace trace{.name = file.name};
  std::size_t rows = 0;
  const auto add = [&](const CsvRow& row) {
    return read_offer(row, start).map([&](const Offer& offer) {
      trace.zones[lower(row.cells[kZone])].offers.push_back(offer);
      ++rows;
    });
  };
  if (auto read = read_csv(file, kSpotColumns, add, {.most_rows = kMostOffers + 1}); !read)
    return tl::unexpected(read.error());
  if (rows == 0) return fail("{} has no rows below its header; add one for each change", file.name);
  if (rows > kMostOffers)
    return fail("{} has over {} rows; keep only those where something changes", file.name,
                kMostOffers);
  for (auto& [name, zone] : trace.zones) {
    if (zone.offers.size() == 1) {
      return fail(
          "{} has only one row for zone '{}'; correct its name, or add the row that ends its trace",
          file.name, one_line(name, 40));
    }
    std::ranges::stable_sort(zone.offers, {}, &Offer::from);
  }
  return trace;
}

Result<> check_zones(const SpotTrace& trace, const Pool& pool) {
  for (const auto& source : pool.sources) {
    for (const auto& zone : source.zones) {
      if (trace.zones.empty() || !source.traits.preemptible || trace.zones.contains(zone)) continue;
      return fail(
          "{} has no zone '{}', which source {} lists; add it there, or take it out of the config",
          trace.name, zone, source.name);
    }
  }
  return {};
}

}  // namespace capacity::model
