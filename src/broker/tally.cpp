#include "broker/tally.h"

#include "pricing/archive.h"
#include "pricing/spending.h"
#include "pricing/zones.h"

namespace capacity {
namespace {

// The loop waits for a tally, so a busy month's is made less often.
constexpr auto kShortestTallyGap = 2s;
constexpr int kGapPerTallyTime = 100;

Result<Spending> tally_month(const Broker& broker, Time now) {
  const auto& settings = broker.config.billing;
  const auto zone =
      settings.time_zone.empty() ? billing::local_zone() : billing::load_zone(settings.time_zone);
  if (!zone) return tl::unexpected(zone.error());
  const auto credits = billing::Archive(settings.directory).credits();
  if (!credits) return tl::unexpected(credits.error());
  const Time from = zone->span_of(billing::month_of(zone->day_of(now))).from;
  const auto runs = broker.ledger->runs_between(from, now);
  auto stints = broker.ledger->stints_between(from, now);
  if (!runs || !stints) return tl::unexpected(runs ? stints.error() : runs.error());
  return tally_spending({broker.config, *zone, *credits, {from, now}}, *runs, std::move(*stints));
}

}  // namespace

Result<> refresh_spending(Broker& broker) {
  if (!broker.config.budget.any()) {
    broker.inputs.spending.reset();
    return {};
  }
  const auto began = Clock::now();
  if (broker.inputs.spending && began < broker.next_tally) return {};
  const auto spending = tally_month(broker, broker.inputs.now);
  if (!spending) return fail("cannot add up this month for the budgets: {}", spending.error());
  broker.inputs.spending = *spending;
  broker.next_tally = began + std::max<Clock::duration>(kShortestTallyGap,
                                                        (Clock::now() - began) * kGapPerTallyTime);
  return {};
}

}  // namespace capacity
