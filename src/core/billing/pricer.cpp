#include "core/billing/pricer.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/billing/sacct_values.h"

namespace capacity::billing {
namespace {

std::pair<Kind, Cause> outcome_of(const Run& run, const RunRecord* record) {
  const auto verdict = record != nullptr ? record->verdict : Verdict::kNone;
  // Slurm calls a preemption a node failure, but whoever chose Spot chose that too.
  if (verdict == Verdict::kPreempted) return {Kind::kUnknown, Cause::kNone};
  if (run.state == State::kNodeFailed) return {Kind::kSiteFault, Cause::kNodeFailure};
  if (run.state == State::kBootFailed) return {Kind::kSiteFault, Cause::kFailedBoot};
  if (verdict == Verdict::kSiteFault) return {Kind::kSiteFault, Cause::kMachineFault};
  return {run.state == State::kJobError ? Kind::kJobError : Kind::kUnknown, Cause::kNone};
}

// `gpu_parts` and `length` are the whole run's, so that every period sees the same shares.
Usage usage_of(const Run& run, const RunRecord* record, Kind kind, std::int64_t gpu_parts,
               Seconds length) {
  Usage usage;
  if (const auto asked = run.requested_gpus * kWhole; asked > 0 && asked < gpu_parts) {
    usage.unasked = static_cast<std::int64_t>(Wide{gpu_parts - asked} * kWhole / gpu_parts);
  }
  if (record == nullptr || record->sampled_gpu_seconds <= 0 || kind != Kind::kUnknown) return usage;
  const Wide sampled = Wide{record->sampled_gpu_seconds} * kWhole;
  const Wide whole = std::max(Wide{gpu_parts} * length.count(), sampled);
  const Wide idle = std::clamp<Wide>(Wide{record->idle_gpu_seconds} * kWhole, 0, sampled);
  const auto sampled_share = static_cast<std::int64_t>(sampled * kWhole / whole);
  const auto idle_share = static_cast<std::int64_t>(idle * kWhole / whole);
  usage.used = sampled_share - idle_share;
  // GPUs that the job did not ask for are sampled too, and are the first to stand idle.
  usage.unasked = std::min(usage.unasked, kWhole - usage.used);
  usage.idle = std::max<std::int64_t>(idle_share - usage.unasked, 0);
  return usage;
}

std::optional<int> divisor_of(const Gres& gres, const BillingConfig& billing) {
  if (gres.kind == Gres::Kind::kGpu) return 1;
  const auto& divisors =
      gres.kind == Gres::Kind::kShard ? billing.shards_per_gpu : billing.mps_per_gpu;
  auto found = divisors.find(gres.type);
  if (found == divisors.end()) found = divisors.find("");
  return found == divisors.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

Pricer::Pricer(const Terms& terms, const Ledger& ledger, Names& names, Problems& problems,
               ChargeSink sink)
    : terms_(terms),
      ledger_(ledger),
      names_(names),
      problems_(problems),
      slicer_(terms, names, problems, std::move(sink)),
      machines_(ledger.books, ledger.now, terms.config, names) {
  for (const auto& credit : terms.credits) {
    if (credit.amount) amounts_.emplace(credit.job, &credit);
  }
}

const Pricer::Gpus& Pricer::gpus_of(Name gres) {
  if (gpus_.size() <= gres.value) gpus_.resize(gres.value + 1);
  if (gpus_[gres.value]) return *gpus_[gres.value];
  auto& gpus = gpus_[gres.value].emplace(Gpus{});
  for (const auto& one : list_gres(names_[gres])) {
    if (const auto divisor = divisor_of(one, terms_.config.billing)) {
      gpus.shares.push_back({names_.of(one.type), one.count * kWhole / *divisor});
      gpus.parts += gpus.shares.back().parts;
    } else {
      gpus.problem = fmt::format(
          "it holds {}, and {} in [[billing.share]] does not say how many make "
          "one GPU",
          names_[gres], one.kind == Gres::Kind::kShard ? "shards_per_gpu" : "mps_per_gpu");
    }
  }
  return gpus;
}

const Pricer::Place& Pricer::place_of(Name partition) {
  if (places_.size() <= partition.value) places_.resize(partition.value + 1);
  if (places_[partition.value]) return *places_[partition.value];
  auto& place = places_[partition.value].emplace(Place{});
  const auto ours = find_partition(terms_.config, names_[partition]);
  place.pool = ours ? names_.of(ours->pool->name) : partition;
  if (ours) place.mode = ours->mode;
  place.charges_cpus = slicer_.tariff().charges_cpus(place.pool);
  return place;
}

bool Pricer::price(Run run) {
  machines_.remember(run);
  const auto& gpus = gpus_of(run.gres);
  const auto* record = record_of(run);
  auto place = place_of(run.partition);
  if (!place.mode && record != nullptr && !record->pool.empty()) {
    place = {names_.of(record->pool), record->mode};  // the pool has left the config since
  }
  if (run.gres == Name{} && !place.mode && !place.charges_cpus) return true;

  Holding holding{.line = {.job = run.job,
                           .submit = run.submit,
                           .cluster = run.cluster,
                           .account = run.account,
                           .user = run.user,
                           .pool = place.pool},
                  .gpu_parts = gpus.parts,
                  .run = terms_.config.billing.charge_suspended ? nullptr : &run};
  std::tie(holding.line.kind, holding.line.cause) = outcome_of(run, record);
  credit_amounts(run, holding.line);
  if (run.held.empty() || (place.mode && ledger_.state == Ledger::State::kRead)) {
    // A job that costs nothing still has its row, to show that it was not overlooked.
    auto line = holding.line;
    std::tie(line.kind, line.cause) = std::pair(Kind::kWaiting, Cause::kNone);
    slicer_.charge_amount(line, run.held.from, {});
  }

  const bool in_period = !run.held.within(terms_.period).empty();
  const auto unbilled = [&](std::string_view why) {
    return fmt::format("job {} is not billed: {}", format_job(run.job), why);
  };
  if (in_period && !gpus.problem.empty()) {
    if (has_rates()) problems_.error("jobs that share a GPU", unbilled(gpus.problem));
    if (!has_rates()) problems_.warn("jobs that share a GPU", unbilled(gpus.problem));
    return false;
  }
  if (!place.mode || ledger_.state == Ledger::State::kIgnored) {
    return price_from_sacct(run, gpus, holding);
  }
  if (ledger_.state == Ledger::State::kRead) return price_from_ledger(run, *place.mode, holding);
  if (in_period) {
    problems_.error("jobs in cloud partitions",
                    unbilled("only the broker knows how much of its time it waited for machines"));
  }
  return false;
}

// A lost end record leaves a job RUNNING for ever. OverTimeLimit lets real ones run a little over.
void Pricer::cap_runaway(Run& run, Time began) {
  const Seconds limit = run.limit;
  const auto ran = run.held.to - began - run.suspended;
  if (run.state != State::kRunning || limit == 0s ||
      ran <= limit + std::clamp<Seconds>(limit, 1h, kDay)) {
    return;
  }
  if (!run.held.within(terms_.period).empty()) {
    problems_.warn("runaway jobs",
                   fmt::format("job {} is a runaway: still RUNNING after {} with a limit of {}, so "
                               "it is billed up to its limit; see sacctmgr show runawayjobs",
                               format_job(run.job), format_duration(ran), format_duration(limit)));
  }
  run.held.to = began + limit + run.suspended;
}

bool Pricer::price_from_sacct(Run& run, const Gpus& gpus, Holding& holding) {
  cap_runaway(run, run.held.from);
  charge_wait(run, holding, run.held.from);
  holding.when = run.held;
  holding.usage = usage_of(run, record_of(run), holding.line.kind, gpus.parts, run.held.length());
  holding.cpus = run.cpus;
  holding.memory_mb = run.memory_mb;
  if (gpus.shares.empty()) return !place_of(run.partition).charges_cpus || slicer_.charge(holding);
  bool priced = true;
  for (const auto& share : gpus.shares) {
    holding.line.product = share.type;
    holding.gpu_parts = share.parts;
    if (gpus.shares.size() > 1) {
      holding.cpus = rounded_ratio(Wide{run.cpus} * share.parts, std::max<Wide>(gpus.parts, 1));
      holding.memory_mb =
          rounded_ratio(Wide{run.memory_mb} * share.parts, std::max<Wide>(gpus.parts, 1));
    }
    priced = slicer_.charge(holding) && priced;
  }
  return priced;
}

bool Pricer::price_from_ledger(Run& run, Mode mode, const Holding& holding) {
  auto served = machines_.served(run, mode);
  if (!served) {
    if (run.held.within(terms_.period).empty()) return false;
    problems_.error("jobs in cloud partitions",
                    fmt::format("job {} is not billed: {}", format_job(run.job), served.error()));
    return false;
  }
  auto began = run.held.to;
  for (const auto& one : *served) began = std::min(began, one.when.from);
  cap_runaway(run, began);
  charge_wait(run, holding, began);

  std::vector<Holding> holdings;
  std::map<Name, std::int64_t> gpu_parts_by_node;
  for (auto& one : *served) {
    one.when = one.when.within(run.held);
    if (one.when.empty()) continue;
    machines_.take(one, run, holdings.emplace_back(holding));
    gpu_parts_by_node[holdings.back().node] = holdings.back().gpu_parts;
  }
  std::int64_t gpu_parts = 0;
  for (const auto& node : gpu_parts_by_node) gpu_parts += node.second;
  for (auto& one : holdings) {
    one.usage = usage_of(run, record_of(run), one.line.kind, gpu_parts, run.held.to - began);
    slicer_.charge(one);
  }
  return true;
}

void Pricer::charge_wait(const Run& run, Holding holding, Time until) {
  if (run.submit == Time{} || !run.dated) return;
  holding.line.kind = Kind::kWaiting;
  holding.line.cause = Cause::kNone;
  holding.when = {run.submit, until};
  holding.run = nullptr;
  slicer_.charge(holding);
}

void Pricer::credit_amounts(const Run& run, Line line) {
  line.kind = Kind::kCredit;
  line.cause = Cause::kNone;
  const auto [first, last] = amounts_.equal_range(run.job);
  for (auto entry = first; entry != last; ++entry) {
    const auto& credit = *entry->second;
    if (!run.held.contains(credit.when.from)) continue;
    slicer_.charge_amount(line, credit.when.from, Money{} - credit.amount.value_or(Money{}));
  }
}

void Pricer::finish() { machines_.charge_rest(slicer_); }

}  // namespace capacity::billing
