#include "broker/upkeep.h"

#include <spdlog/spdlog.h>

#include "pricing/archive.h"
#include "pricing/spending.h"
#include "pricing/zones.h"

namespace capacity {
namespace {

// Budgets count what has happened since a tally by themselves, so a busy month's is made seldom.
constexpr auto kShortestTallyGap = 2s;
constexpr int kGapPerTallyTime = 50;

Result<billing::Zone> billing_zone(const Config& config) {
  const auto& name = config.billing.time_zone;
  return name.empty() ? billing::local_zone() : billing::load_zone(name);
}

Result<Tally> tally_month(const Config& config, const std::string& cluster, Time until) {
  const auto zone = billing_zone(config);
  if (!zone) return tl::unexpected(zone.error());
  const auto credits = billing::Archive(config.billing.directory).credits();
  if (!credits) return tl::unexpected(credits.error());
  const Time from = zone->span_of(billing::month_of(zone->day_of(until))).from;
  Tally tally{until};
  const auto price = [&](const std::vector<Run>& runs, std::vector<Stint> stints) {
    tally.cost +=
        tally_spending({config, *zone, *credits, {from, until}}, runs, std::move(stints), cluster);
  };
  return history::read_batches(config.broker.ledger, {from, until}, price).map([&] {
    return tally;
  });
}

// A month's bill is final once it is closed, and sbill no longer checks it for corrections.
Result<history::Period> period_not_needed(const Config& config, Time before) {
  const auto months = billing::Archive(config.billing.directory).closed_months();
  if (!months) return tl::unexpected(months.error());
  if (months->empty()) return {};
  const auto zone = billing_zone(config);
  if (!zone) return tl::unexpected(zone.error());
  const auto last = months->back() - std::chrono::months{config.billing.correction_months};
  const history::Period billed{zone->span_of(months->front()).from,
                               std::min(zone->span_of(last).to, before)};
  return billed.from < billed.to ? history::part_not_needed(config.broker.ledger, billed)
                                 : history::Period{};
}

}  // namespace

void Upkeep::advance(const std::shared_ptr<const Config>& config, const std::string& cluster,
                     Time committed) {
  if (!config->budget.any()) {
    tally_.reset();
    problem_.clear();
  }
  if (busy_) return;
  const auto now = host_.clock.instant();
  if (config->budget.any() && now >= next_tally_) return start_tally(config, cluster, committed);
  if (config->broker.retention && now >= next_pruning_) start_pruning(config);
}

void Upkeep::start_tally(const std::shared_ptr<const Config>& config, const std::string& cluster,
                         Time until) {
  busy_ = true;
  next_tally_ = Instant::max();
  host_.threads.run("upkeep", [this, &clock = host_.clock, config, cluster, until]() -> Task {
    const auto began = clock.instant();
    const auto tally = tally_month(*config, cluster, until);
    const auto gap =
        std::max<Duration>(kShortestTallyGap, (clock.instant() - began) * kGapPerTallyTime);
    return [this, tally, gap] {
      busy_ = false;
      next_tally_ = std::min(next_tally_, host_.clock.instant() + gap);
      problem_ = tally ? "" : "cannot add up this month for the budgets: " + tally.error();
      has_news_ = tally && !tally_;
      if (tally) tally_ = *tally;
    };
  });
}

void Upkeep::start_pruning(const std::shared_ptr<const Config>& config) {
  busy_ = true;
  const Time before = host_.clock.now() - config->broker.retention.value_or(0s);
  host_.threads.run("upkeep", [this, config, before, known = not_needed_]() -> Task {
    const auto period = known ? *known : period_not_needed(*config, before);
    // The rest can be pruned even if the closed months cannot be seen.
    if (!period) spdlog::warn("runs and stints are not pruned: {}", period.error());
    const auto more =
        history::prune(config->broker.ledger, before, period.value_or(history::Period{}));
    if (!more) spdlog::error("{}", more.error());
    return [this, period = period.value_or(history::Period{}), more = more.value_or(false)] {
      busy_ = false;
      not_needed_ = more ? std::optional(period) : std::nullopt;
      next_pruning_ = host_.clock.instant() + (more ? 0s : kDay);
    };
  });
}

}  // namespace capacity
