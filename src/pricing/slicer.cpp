#include "pricing/slicer.h"

#include <algorithm>

#include "base/rate_rules.h"

namespace capacity::billing {
namespace {

// sacct says how long a run was suspended but not when, so the pause is spread over the run.
Seconds suspended_within(const SacctRow* run, Interval slice) {
  if (run == nullptr || run->suspended.count() == 0) return 0s;
  const auto before = [&](Time time) {
    return Seconds{run->suspended} * (time - run->held.from).count() / run->held.length().count();
  };
  return before(slice.to) - before(slice.from);
}

std::int64_t portion(std::int64_t parts, std::int64_t share) {
  return static_cast<std::int64_t>(Wide{parts} * share / kWhole);
}

}  // namespace

Slicer::Slicer(const Terms& terms, Names& names, Problems& problems, ChargeSink sink)
    : terms_(terms),
      names_(names),
      problems_(problems),
      sink_(std::move(sink)),
      tariff_(terms.config, terms.zone, names),
      cuts_(tariff_.changes()) {
  for (const auto& credit : terms.credits) {
    if (credit.amount || credit.when.within(terms.period).empty()) continue;
    excuses_.push_back({credit.job, names.of(credit.pool), credit.when});
    cuts_.insert(cuts_.end(), {credit.when.from, credit.when.to});
  }
  std::ranges::sort(cuts_);
}

Time Slicer::next_cut(Time time) const {
  const auto cut = std::ranges::upper_bound(cuts_, time);
  const auto next = cut == cuts_.end() ? Time::max() : *cut;
  if (!terms_.daily) return next;
  // Where clocks go back across midnight, the next day has begun already.
  const auto midnight = terms_.zone.start_of(terms_.zone.day_of(time) + std::chrono::days{1});
  return std::min(next, midnight > time ? midnight : midnight + kDay);
}

bool Slicer::charge(const Holding& holding) {
  bool priced = true;
  for (auto rest = holding.when.within(terms_.period); !rest.empty();) {
    const Interval slice{rest.from, std::min(rest.to, next_cut(rest.from))};
    priced = charge_slice(holding, slice) && priced;
    rest.from = slice.to;
  }
  return priced;
}

void Slicer::charge_amount(const Line& line, Time time, Money amount) {
  if (!terms_.period.contains(time)) return;
  Charge charge{.line = line, .amounts = {.cost = to_cost(amount)}, .when = {time, time + 1s}};
  if (terms_.daily) charge.line.day = terms_.zone.day_of(time);
  sink_(charge);
}

void Slicer::excuse(Line& line, Time time) const {
  for (const auto& excuse : excuses_) {
    const bool covered = excuse.job ? excuse.job.covers(line.job)
                                    : excuse.pool == Name{} || excuse.pool == line.pool;
    if (!covered || !excuse.when.contains(time)) continue;
    line.kind = Kind::kSiteFault;
    line.cause = excuse.job ? Cause::kRefund : Cause::kOutage;
    return;
  }
}

bool Slicer::is_excused(Line line, Interval when) const {
  for (when = when.within(terms_.period); !when.empty(); when.from = next_cut(when.from)) {
    line.kind = Kind::kUnknown;
    excuse(line, when.from);
    if (is_charged(line.kind)) return false;
  }
  return true;
}

std::optional<std::int64_t> Slicer::price(const Holding& holding, Time time, Line& line) const {
  if (const auto* stint = holding.stint) {
    if (is_charged(line.kind)) {
      const auto rules = rules_for(terms_.config.billing.rates, {stint->pool, names_[line.product]},
                                   terms_.zone.day_of(time));
      const auto rate = rate_on_machine(rules, nullptr, stint->rate).rate;
      line.rate = std::min(rate, holding.most_rate.value_or(rate));
    }
    line.unit = stint->gpus > 0 ? Unit::kGpu : Unit::kMachine;
    return holding.stint_parts;
  }
  if (!is_charged(line.kind) || !tariff_.has_rates()) return holding.gpu_parts;
  const auto* entry = tariff_.find(
      line.pool, holding.gpu_parts > 0 ? std::optional(line.product) : std::nullopt, time);
  if (entry == nullptr) return std::nullopt;
  line.rate = entry->rate;
  line.unit = entry->unit;
  if (entry->unit == Unit::kServiceUnit) line.product = entry->name;
  if (entry->unit == Unit::kMachine && entry->cpus == 0) return std::nullopt;
  return entry->parts(holding.gpu_parts, holding.cpus, holding.memory_mb);
}

bool Slicer::charge_slice(const Holding& holding, Interval slice) {
  Charge charge{.line = holding.line, .when = slice, .node = holding.node};
  auto& line = charge.line;
  if (terms_.daily) line.day = terms_.zone.day_of(slice.from);
  if (is_charged(line.kind)) excuse(line, slice.from);

  const auto suspended = suspended_within(holding.run, slice);
  if (suspended > 0s) {
    auto pause = charge;
    pause.line.kind = Kind::kOverhead;
    pause.line.cause = Cause::kSuspended;
    pause.seconds = suspended;
    emit(holding, pause, holding.gpu_parts, price(holding, slice.from, pause.line).value_or(0));
  }
  charge.seconds = slice.length() - suspended;

  const auto parts = price(holding, slice.from, line);
  if (!parts) {
    const auto& type = names_[line.product];
    problems_.error(
        "jobs with no rate",
        fmt::format("job {} has no rate for {} in '{}' on {}, so its cost is missing; add a "
                    "[[billing.rate]]",
                    format_job(line.job),
                    holding.gpu_parts == 0 ? "CPUs"
                    : type.empty()         ? "GPUs of no recorded type"
                                           : "gpu = \"" + type + '"',
                    names_[line.pool], format_day(terms_.zone.day_of(slice.from))));
  }
  auto gpu_parts_left = holding.gpu_parts;
  auto parts_left = parts.value_or(0);
  const auto split_off = [&](std::int64_t share, Kind kind, Cause cause) {
    if (share == 0 || !is_charged(line.kind)) return;
    auto piece = charge;
    piece.line.kind = kind;
    piece.line.cause = cause;
    const auto gpu_parts = portion(holding.gpu_parts, share);
    const auto unit_parts = portion(parts.value_or(0), share);
    emit(holding, piece, gpu_parts, unit_parts);
    gpu_parts_left -= gpu_parts;
    parts_left -= unit_parts;
  };
  split_off(holding.usage.used, Kind::kUsed, Cause::kNone);
  split_off(holding.usage.idle, Kind::kIdle, Cause::kNone);
  split_off(holding.usage.unasked, Kind::kHeld, Cause::kExclusive);
  emit(holding, charge, gpu_parts_left, parts_left);
  return parts.has_value();
}

void Slicer::emit(const Holding& holding, Charge& charge, std::int64_t gpu_parts,
                  std::int64_t parts) const {
  if ((gpu_parts == 0 && parts == 0) || charge.seconds == 0s) return;
  auto& amounts = charge.amounts;
  amounts.gpu_time = Wide{gpu_parts} * charge.seconds.count();
  amounts.quantity = Wide{parts} * charge.seconds.count();
  amounts.cost = amounts.quantity * charge.line.rate.micros;
  if (const auto* stint = holding.stint;
      stint != nullptr && holding.side != Holding::Side::kCharge) {
    amounts.paid =
        Wide{parts} * stint->price.micros / std::max(stint->gpus, 1) * charge.seconds.count();
  }
  if (holding.side == Holding::Side::kPayment) {
    if (amounts.paid == 0) return;
    amounts = {.paid = amounts.paid};
    charge.seconds = 0s;
  }
  sink_(charge);
}

}  // namespace capacity::billing
