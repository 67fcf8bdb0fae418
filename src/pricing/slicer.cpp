#include "pricing/slicer.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "capacity/text.h"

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

// The holding in its plainest unit, at no rate.
Rating::Item unrated(const Holding& holding) {
  const auto* stint = holding.stint;
  return {.unit = stint == nullptr || stint->gpus > 0 ? Unit::kGpu : Unit::kMachine,
          .product = holding.line.product,
          .parts = stint == nullptr ? holding.gpu_parts : holding.stint_parts};
}

}  // namespace

Slicer::Slicer(const Terms& terms, std::string home, Names& names, Problems& problems,
               ChargeSink sink)
    : terms_(terms),
      names_(names),
      problems_(problems),
      sink_(std::move(sink)),
      tariff_(terms, std::move(home), names),
      refunds_(terms, names, problems),
      cuts_(refunds_.changes()) {
  cuts_.insert(cuts_.end(), tariff_.changes().begin(), tariff_.changes().end());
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

void Slicer::credit_amounts(const Line& line, Interval held) {
  for (const auto* credit : refunds_.amounts_of(line, held)) {
    auto own = line;
    own.kind = Kind::kCredit;
    own.cause = Cause::kNone;
    own.reason = names_.of(credit->reason);
    charge_amount(own, credit->when.from, Money{} - credit->amount.value_or(Money{}));
  }
}

void Slicer::excuse(Line& line, Time time) {
  const auto* credit = refunds_.excusing(line, time);
  if (credit == nullptr) return;
  line.kind = Kind::kSiteFault;
  line.cause = credit->job ? Cause::kRefund : Cause::kOutage;
  line.reason = names_.of(credit->reason);
}

bool Slicer::is_excused(Line line, Interval when) {
  for (when = when.within(terms_.period); !when.empty(); when.from = next_cut(when.from)) {
    line.kind = Kind::kUnknown;
    excuse(line, when.from);
    if (is_charged(line.kind)) return false;
  }
  return true;
}

bool Slicer::rate(const Holding& holding, const Line& line, Time time) {
  auto& first = rating_.items[0] = unrated(holding);
  rating_.count = 1;
  rating_.rule = {};
  rating_.decided_by.reset();
  if (!is_charged(line.kind) && !line.is_refunded()) return true;
  if (holding.stint == nullptr) {
    return !tariff_.has_rates() ||
           tariff_.rate(line, holding.gpu_parts, holding.resources, time, rating_);
  }
  const auto [rate, rule] = tariff_.rate_on_machine(line, holding.stint->rate, time);
  first.rate = std::min(rate, holding.most_rate.value_or(rate));
  rating_.rule = first.rate == rate ? rule : names_.of("its quote, which caps the rate");
  return true;
}

void Slicer::note_unpriced(Name pool, JobRef job, std::int64_t cpus, Interval when) {
  when = when.within(terms_.period).within(terms_.open);
  if (when.empty() || !tariff_.has_rates()) return;
  auto& sum = unpriced_[pool];
  if (std::exchange(sum.last, job) != job) ++sum.jobs;
  sum.cpu_seconds += Wide{cpus} * when.length().count();
}

void Slicer::report_unpriced() const {
  for (const auto& [pool, sum] : unpriced_) {
    problems_.warn(
        "partitions with jobs that no rate prices",
        fmt::format("no rate prices {} with no GPU{} ({} CPU-hours, as in job {}); add a "
                    "[[billing.rate]] with cpu_rate, which can be 0",
                    counted(sum.jobs, "job"),
                    pool == Name{} ? "" : fmt::format(" in '{}'", names_[pool]),
                    format_ratio(sum.cpu_seconds, 3600, 2), format_job(sum.last)));
  }
}

bool Slicer::report_no_rate(const Holding& holding, const Line& line, Interval slice) {
  if (holding.gpu_parts == 0 && !tariff_.ever_charges_cpus(line, slice.from)) {
    note_unpriced(line.pool, line.job, holding.resources.cpus, slice);
    return true;
  }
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
  return false;
}

bool Slicer::charge_slice(const Holding& holding, Interval slice) {
  auto& charge = charge_;
  auto& line = charge.line = holding.line;
  line.gpu = holding.line.product;
  charge.when = slice;
  charge.node = holding.node;
  if (terms_.daily) line.day = terms_.zone.day_of(slice.from);
  const auto suspended = suspended_within(holding.run, slice);
  if (suspended > 0s) {
    auto pause = charge;
    pause.line.kind = Kind::kOverhead;
    pause.line.cause = Cause::kSuspended;
    pause.seconds = suspended;
    pause.rule = {};
    charge_item(holding, pause, unrated(holding), holding.gpu_parts);
  }
  if (is_charged(line.kind)) excuse(line, slice.from);

  const bool is_rated = rate(holding, line, slice.from);
  charge.rule = rating_.rule;
  charge.decided_by = rating_.decided_by;
  charge.seconds = slice.length() - suspended;
  if (!is_rated) {
    charge_item(holding, charge, {.product = line.product}, holding.gpu_parts);
    return !is_charged(line.kind) || report_no_rate(holding, line, slice);
  }
  for (std::size_t i = 0; i < rating_.count; ++i) {
    const auto& item = rating_.items[i];
    if (item.parts == 0 && item.rate != Money{} && terms_.open.contains(slice.from)) {
      problems_.warn("jobs that lack what their rate is for",
                     fmt::format("job {} has a rate per {}-hour, and its AllocTRES has none, so it "
                                 "pays nothing for that",
                                 format_job(line.job), name_of(item.unit)));
    }
    charge_item(holding, charge, item, i == 0 ? holding.gpu_parts : 0);
  }
  return true;
}

void Slicer::charge_item(const Holding& holding, Charge& charge, const Rating::Item& item,
                         std::int64_t gpu_parts) const {
  auto& line = charge.line;
  std::tie(line.unit, line.product, line.rate) = std::tie(item.unit, item.product, item.rate);
  auto gpu_parts_left = gpu_parts;
  auto parts_left = item.parts;
  const auto split_off = [&](std::int64_t share, Kind kind, Cause cause) {
    if (share == 0 || !is_charged(line.kind)) return;
    auto piece = charge;
    piece.line.kind = kind;
    piece.line.cause = cause;
    emit(holding, piece, portion(gpu_parts, share), portion(item.parts, share));
    gpu_parts_left -= portion(gpu_parts, share);
    parts_left -= portion(item.parts, share);
  };
  split_off(holding.usage.used, Kind::kUsed, Cause::kNone);
  split_off(holding.usage.idle, Kind::kIdle, Cause::kNone);
  split_off(holding.usage.unasked, Kind::kHeld, Cause::kExclusive);
  emit(holding, charge, gpu_parts_left, parts_left);
}

void Slicer::emit(const Holding& holding, Charge& charge, std::int64_t gpu_parts,
                  std::int64_t parts) const {
  if ((gpu_parts == 0 && parts == 0) || charge.seconds == 0s) return;
  auto& amounts = charge.amounts;
  amounts.gpu_time = Wide{gpu_parts} * charge.seconds.count();
  amounts.quantity = Wide{parts} * charge.seconds.count();
  amounts.cost = is_charged(charge.line.kind) ? amounts.quantity * charge.line.rate.micros : 0;
  amounts.paid = 0;
  if (const auto* stint = holding.stint;
      stint != nullptr && holding.side != Holding::Side::kCharge) {
    amounts.paid =
        Wide{parts} * stint->price.micros / std::max(stint->gpus, 1) * charge.seconds.count();
  }
  if (holding.side == Holding::Side::kPayment) {
    if (amounts.paid == 0) return;
    auto payment = charge;
    payment.amounts = {.paid = amounts.paid};
    payment.seconds = 0s;
    return sink_(payment);
  }
  sink_(charge);
}

}  // namespace capacity::billing
