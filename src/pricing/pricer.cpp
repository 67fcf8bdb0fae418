#include "pricing/pricer.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "capacity/text.h"
#include "pricing/pieces.h"
#include "pricing/sacct_values.h"

namespace capacity::billing {
namespace {

// The broker sees an allocation or an end within seconds, and slurmdbd soon has a row for it.
constexpr Seconds kTimeToSeeStart = 1min;
constexpr Seconds kTimeToSeeEnd = 10s;
constexpr Seconds kTimeToWriteRow = 2min;
// Slurm takes some minutes to notice that a machine has gone.
constexpr Seconds kTimeToSeeLoss = 10min;

std::pair<Kind, Cause> outcome_of(const SacctRow& run, const RunRecord* record) {
  const auto verdict = record != nullptr ? record->verdict : Verdict::kNone;
  // Slurm calls a preemption a node failure, but whoever chose Spot chose that too.
  if (verdict == Verdict::kPreempted) return {Kind::kUnknown, Cause::kNone};
  const bool unbooted = verdict == Verdict::kSiteFault && !record->pool.empty() && !record->started;
  if (run.state == RowState::kBootFailed || unbooted) return {Kind::kSiteFault, Cause::kFailedBoot};
  if (run.state == RowState::kNodeFailed) return {Kind::kSiteFault, Cause::kNodeFailure};
  if (verdict == Verdict::kSiteFault) return {Kind::kSiteFault, Cause::kMachineFault};
  return {run.state == RowState::kJobError ? Kind::kJobError : Kind::kUnknown, Cause::kNone};
}

// `gpu_parts` and `length` are the whole run's, so that every period sees the same shares.
TimeShares usage_of(const SacctRow& run, const RunRecord* record, Kind kind, std::int64_t gpu_parts,
                    Seconds length) {
  TimeShares usage;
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

// What a run pays for on each of its machines, in parts of a GPU or else of the machine.
struct Stake {
  std::int64_t own = 0;     // the GPUs that Slurm gave it, or else the CPUs
  std::int64_t excess = 0;  // what it keeps from others by holding their CPUs or memory
  Cause cause = Cause::kNone;
};

Stake stake_of(const Piece& piece, const Pool* pool, Mode mode, const Stint& machine,
               std::int64_t gpu_parts) {
  const auto& [run, record, listed] = piece;
  const auto whole = kWhole * std::max(machine.gpus, 1);
  if (mode == Mode::kExclusive || (machine.gpus == 0 && pool == nullptr)) return {whole};
  const std::int64_t nodes = std::max(run.node_count, 1U);
  const auto held = machine.gpus > 0 ? gpu_parts : kWhole * run.cpus / std::max(pool->cpus, 1);
  const auto own = std::min(held / nodes, whole);
  // A record with no bounds is from a release whose quotes counted GPUs alone.
  const bool quoted_less = record != nullptr && !record->most_rate && record->limit == 0s;
  // What a user-exclusive job keeps from others depends on the user's other jobs.
  if (pool == nullptr || mode != Mode::kSemiStatic || quoted_less) return {own};
  const auto share = share_of(*pool, mode,
                              {.gpus = gpu_parts / kWhole / nodes,
                               .cpus = run.cpus / nodes,
                               .memory_mb = run.memory_mb / nodes});
  return {own, std::clamp(share.parts, own, whole) - own,
          share.basis == Share::Basis::kCpus ? Cause::kCpus : Cause::kMemory};
}

Holding excess_of(Holding holding, const Stake& stake) {
  holding.side = Holding::Side::kCharge;
  holding.usage = {};
  if (is_charged(holding.line.kind)) {
    std::tie(holding.line.kind, holding.line.cause) = std::pair(Kind::kHeld, stake.cause);
  }
  return holding;
}

// The time for which sacct shows a run at work, the books show no machine, and nothing says why.
Interval unexplained(const Piece& piece, const Machines::Service& service, Kind kind) {
  const auto& [run, record, listed] = piece;
  if (!is_charged(kind) || !run.started) return kNoTime;
  const bool running = run.state == RowState::kRunning;
  const auto opened = record != nullptr ? first_opened(*record) : std::nullopt;
  if (record != nullptr) {
    const bool only_waited =
        running ? opened.value_or(Time::max()) >= run.held.to : !record->started && !opened;
    if (only_waited || record->verdict == Verdict::kPreempted) return kNoTime;
    // It gave nodes back while it waited for them.
    if (run.resized && opened.value_or(Time::max()) >= run.held.to) return kNoTime;
  }
  if (!service.known) return run.held;
  Interval after{std::max(service.known->to, run.held.from), run.held.to};
  // A slurmctld that was down ends a job late, and time past its limit is not charged anyway.
  if (opened && record->limit > 0s)
    after.to = std::min(after.to, *opened + record->limit + run.suspended);
  return running || run.continues() || after.to - after.from <= kTimeToSeeLoss ? kNoTime : after;
}

// What goes with some of the GPUs that are left. The shares of all of them add up to the whole.
Resources take_share(Resources& left, std::int64_t parts, std::int64_t parts_left) {
  Resources share;
  for (const auto member :
       {&Resources::cpus, &Resources::memory_mb, &Resources::nodes, &Resources::billing}) {
    share.*member = rounded_ratio(Wide{left.*member} * parts, std::max<Wide>(parts_left, 1));
    left.*member -= share.*member;
  }
  return share;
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

Pricer::Pricer(const Terms& terms, const CloudBooks& ledger, Names& names, Problems& problems,
               ChargeSink sink)
    : terms_(terms),
      ledger_(ledger),
      names_(names),
      problems_(problems),
      slicer_(terms, ledger.books.cluster, names, problems, std::move(sink)),
      machines_(ledger.books, ledger.now, terms.config, names),
      no_machines_(no_books_, ledger.now, terms.config, names) {}

// Another cluster can have the same partitions and job ids as the broker's.
bool Pricer::is_foreign(Name cluster) const {
  const auto& home = ledger_.books.cluster;
  return !home.empty() && cluster != Name{} && lower(names_[cluster]) != lower(home);
}

const Pricer::Gpus& Pricer::gpus_of(Name gres) {
  if (gpus_.size() <= gres.value) gpus_.resize(gres.value + 1);
  if (gpus_[gres.value]) return *gpus_[gres.value];
  auto& gpus = gpus_[gres.value].emplace(Gpus{});
  for (const auto& one : list_gres(names_[gres])) {
    if (const auto divisor = divisor_of(one, terms_.config.billing)) {
      gpus.types.push_back({names_.of(one.type), one.count * kWhole / *divisor});
      gpus.parts += gpus.types.back().parts;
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
  if (ours) place.shape = ours->pool;
  place.charges_cpus = slicer_.tariff().charges_cpus(place.pool);
  return place;
}

bool Pricer::price(std::span<const SacctRow> rows) {
  const bool foreign = !rows.empty() && is_foreign(rows.front().cluster);
  cut_into_pieces(rows, foreign ? no_machines_ : machines_, pieces_);
  clocks_.clear();
  parts_.submit = {};
  bool complete = true;
  for (auto piece : pieces_) {
    const auto& run = piece.run;
    parts_.is_later = piece.listed && run.submit != Time{} && run.submit == parts_.submit;
    if (!parts_.is_later) {
      parts_.submit = piece.listed ? run.submit : Time{};
      parts_.clock = {run.held.from};
    }
    parts_.clock.suspended += run.suspended;
    complete = price_piece(piece, foreign) && complete;
  }
  return complete;
}

bool Pricer::price_piece(Piece& piece, bool foreign) {
  auto& run = piece.run;
  const auto* record = piece.record;
  if (!foreign) machines_.remember(piece);
  if (record != nullptr && !record->pool.empty()) matched_.insert(record);
  const auto& gpus = gpus_of(run.gres);
  auto place = place_of(run.partition);
  if (foreign && place.mode)
    place = {.pool = run.partition, .charges_cpus = slicer_.tariff().charges_cpus(run.partition)};
  if (!place.mode && record != nullptr && !record->pool.empty()) {
    place = {names_.of(record->pool), record->mode};  // the pool has left the config since
  }
  if (run.gres == Name{} && !place.mode && !place.charges_cpus) {
    slicer_.note_unpriced(place.pool, run.job, run.cpus, run.held);
    return true;
  }

  Holding holding{.line = {.job = run.job,
                           .submit = run.submit,
                           .cluster = run.cluster,
                           .account = run.account,
                           .user = run.user,
                           .pool = place.pool,
                           .qos = run.qos},
                  .gpu_parts = gpus.parts,
                  .most_rate = record != nullptr ? record->most_rate : std::nullopt,
                  .run = terms_.config.billing.charge_suspended ? nullptr : &run};
  std::tie(holding.line.kind, holding.line.cause) = outcome_of(run, record);
  slicer_.credit_amounts(holding.line, run.held);
  if (run.held.empty() || (place.mode && ledger_.access == CloudBooks::Access::kRead)) {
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
  if (!place.mode || ledger_.access == CloudBooks::Access::kIgnored) {
    return price_from_sacct(piece, place, gpus, holding);
  }
  if (ledger_.access == CloudBooks::Access::kRead) return price_from_ledger(piece, place, holding);
  if (in_period) {
    problems_.error("jobs in cloud partitions",
                    unbilled("only the broker knows how much of its time it waited for machines"));
  }
  return false;
}

// A lost end record leaves a job RUNNING for ever. OverTimeLimit lets real ones run a little over.
void Pricer::cap_runaway(SacctRow& run, Clock clock) {
  const Seconds limit = run.limit;
  const auto ran = run.held.to - clock.began - clock.suspended;
  if (run.state != RowState::kRunning || limit == 0s ||
      ran <= limit + std::clamp<Seconds>(limit, 1h, kDay)) {
    return;
  }
  if (!run.held.within(terms_.period).empty()) {
    problems_.warn("runaway jobs",
                   fmt::format("job {} is a runaway: still RUNNING after {} with a limit of {}, so "
                               "it is billed up to its limit; see sacctmgr show runawayjobs",
                               format_job(run.job), format_duration(ran), format_duration(limit)));
  }
  run.held.to = std::max(run.held.from, clock.began + limit + clock.suspended);
}

bool Pricer::price_from_sacct(Piece& piece, const Place& place, const Gpus& gpus,
                              Holding& holding) {
  auto& run = piece.run;
  if (const auto* record = piece.record; record != nullptr && run.continues()) {
    // A resized job's row can run on through a requeue, and then only the meters show the wait.
    const auto from = piece.listed ? std::nullopt : first_opened(*record);
    run.held =
        run.held.within({from.value_or(run.held.from), last_closed(*record).value_or(run.held.to)});
    run.held.to = std::max(run.held.from, run.held.to);
    run.suspended = std::min<SacctRow::Span>(run.suspended, run.held.length());
  }
  warn_of_flaw(run);
  cap_runaway(run, parts_.is_later ? parts_.clock : Clock{run.held.from, run.suspended});
  charge_wait(run, holding, run.held.from);
  holding.when = run.held;
  holding.usage = usage_of(run, piece.record, holding.line.kind, gpus.parts, run.held.length());
  if (place.shape != nullptr) {
    charge_pool_time(piece, place, holding);
    return true;
  }
  auto left = holding.resources = {run.cpus, run.memory_mb, run.node_count, run.billing};
  if (gpus.types.empty()) return !place.charges_cpus || slicer_.charge(holding);
  bool priced = true;
  auto parts_left = gpus.parts;
  for (const auto& [type, parts] : gpus.types) {
    holding.line.product = type;
    holding.gpu_parts = parts;
    if (gpus.types.size() > 1) holding.resources = take_share(left, parts, parts_left);
    parts_left -= parts;
    priced = slicer_.charge(holding) && priced;
  }
  return priced;
}

// With no books, a cloud job is taken to have had machines of its pool's shape and rate throughout.
void Pricer::charge_pool_time(const Piece& piece, const Place& place, Holding holding) {
  const auto& pool = *place.shape;
  const Stint machine{.pool = pool.name, .gpus = pool.gpus, .rate = pool.rate};
  const std::int64_t nodes = std::max(piece.run.node_count, 1U);
  auto stake =
      stake_of(piece, &pool, place.mode.value_or(Mode::kExclusive), machine, holding.gpu_parts);
  // A row that does not count its nodes still counts its GPUs.
  if (piece.run.node_count == 0 && pool.gpus > 0) stake.own = holding.gpu_parts;
  holding.stint = &machine;
  holding.line.product = names_.of(pool.gpu);
  const auto charge = [&](Holding part, std::int64_t parts) {
    part.stint_parts = parts * nodes;
    part.gpu_parts = pool.gpus > 0 ? part.stint_parts : 0;
    slicer_.charge(part);
  };
  charge(holding, stake.own);
  charge(excess_of(holding, stake), stake.excess);
}

void Pricer::warn_of_flaw(const SacctRow& run) {
  if (!run.dated || run.held.within(terms_.period).empty()) return;
  const auto warn = [&](std::string_view what) {
    problems_.warn("resized jobs", fmt::format("job {} changed size{}", format_job(run.job), what));
  };
  if (run.flaw == Flaw::kEarlierSizeMissing) {
    warn(
        ", and no row says what it held before, so it may be billed too little; export all of its "
        "rows, with sacct -D");
  } else if (run.flaw == Flaw::kOverwritten) {
    warn(
        " and did not shrink. If it was requeued, one row holds two runs and the wait between "
        "them, so it may be billed too much; `sbill credit --amount` corrects that");
  }
  if (run.state == RowState::kResized && run.held.to < terms_.period.to) {
    warn(fmt::format(", and no row says what it held after {}; export all of its rows",
                     terms_.zone.format(run.held.to)));
  }
}

bool Pricer::price_from_ledger(Piece& piece, const Place& place, const Holding& holding) {
  auto& run = piece.run;
  const auto service = machines_.service(piece, place.mode.value_or(Mode::kExclusive));
  if (!service) {
    if (run.held.within(terms_.period).empty()) return false;
    problems_.error("jobs in cloud partitions",
                    fmt::format("job {} is not billed: {}", format_job(run.job), service.error()));
    return false;
  }
  auto missing = unexplained(piece, *service, holding.line.kind);
  const bool is_news = run.state == RowState::kRunning
                           ? ledger_.now < run.held.from + kTimeToSeeStart
                           : ledger_.now < run.held.to + kTimeToSeeEnd;
  if (!missing.empty() && piece.record == nullptr && is_news) {
    problems_.warn("jobs in cloud partitions",
                   fmt::format("job {} is not in the broker's books yet, so it counts as waiting",
                               format_job(run.job)));
    missing = kNoTime;
  }
  if (!missing.empty() && !settle({run.job, missing}, holding)) return false;

  auto began = missing.empty() ? run.held.to : missing.from;
  for (const auto& one : service->times) began = std::min(began, one.when.from);
  cap_runaway(run, {began, run.suspended});
  charge_wait(run, holding, began);
  if (service->times.empty()) return true;

  // The site pays for the rest: after the cloud took a machine away, and past the time limit.
  const bool preempted = piece.record != nullptr && piece.record->verdict == Verdict::kPreempted;
  const auto lost = preempted && !run.resized ? service->first_loss : Time::max();
  const auto late = end_of_limit(piece, began, service->known.value_or(kAllTime).from);
  const auto end = std::min({run.held.to, lost, is_charged(holding.line.kind) ? late : lost});
  auto after = holding;
  after.run = nullptr;
  std::tie(after.line.kind, after.line.cause) =
      end == lost ? std::pair(Kind::kSiteFault, Cause::kLostMachine)
                  : std::pair(Kind::kOverhead, Cause::kPastLimit);
  const auto times_in = [&](Interval when) {
    auto times = service->times;
    for (auto& one : times) one.when = one.when.within(when);
    std::erase_if(times, [](const Machines::Served& one) { return one.when.empty(); });
    return times;
  };
  charge_machines(piece, place, times_in({end, run.held.to}), after);
  if (late != Time::max()) {
    // All of a pause is spread over the charged time, which so comes to no more than the limit.
    run.held = {began, std::max(began, end)};
    run.suspended = std::min<SacctRow::Span>(run.suspended, run.held.length());
  }
  charge_machines(piece, place, times_in({began, end}), holding);
  return true;
}

// Slurm ends a job up to a minute late. Its limit runs on through all the sizes of a run, and
// stands still while it is suspended.
Time Pricer::end_of_limit(const Piece& piece, Time began, Time ready) {
  const auto& [run, record, listed] = piece;
  if (record == nullptr || record->limit == 0s) return Time::max();
  // The run's first row may be missing, or cut by --truncate.
  if (const auto opened = first_opened(*record); opened && began > *opened + kTimeToSeeStart) {
    began = std::min(began, std::max(*opened, ready));
  }
  auto& clock = clocks_.try_emplace(record, Clock{began}).first->second;
  clock.suspended += run.suspended;
  return clock.began + std::max<Seconds>(record->limit, run.limit) + clock.suspended;
}

void Pricer::charge_machines(const Piece& piece, const Place& place,
                             const std::vector<Machines::Served>& times, const Holding& holding) {
  std::vector<Holding> holdings;
  std::map<Name, std::int64_t> gpu_parts_by_node;
  auto began = piece.run.held.to;
  for (const auto& one : times) {
    const auto& machine = machines_.stint_of(one);
    const auto stake = stake_of(piece, place.shape, place.mode.value_or(Mode::kExclusive), machine,
                                holding.gpu_parts);
    machines_.take(one, stake.own, holdings.emplace_back(holding));
    gpu_parts_by_node[holdings.back().node] = holdings.back().gpu_parts;
    began = std::min(began, one.when.from);
    if (stake.excess == 0) continue;
    machines_.take(one, stake.excess, holdings.emplace_back(excess_of(holding, stake)));
  }
  std::int64_t gpu_parts = 0;
  for (const auto& node : gpu_parts_by_node) gpu_parts += node.second;
  for (auto& one : holdings) {
    if (one.side == Holding::Side::kBoth) {
      one.usage =
          usage_of(piece.run, piece.record, one.line.kind, gpu_parts, piece.run.held.to - began);
    }
    slicer_.charge(one);
  }
}

// False, and noted, unless credits have written that time off.
bool Pricer::settle(const Mismatch& mismatch, Holding holding) {
  if (!slicer_.is_excused(holding.line, mismatch.when)) {
    mismatches_.push_back(mismatch);
    return false;
  }
  holding.when = mismatch.when;
  holding.run = nullptr;
  slicer_.charge(holding);
  return true;
}

void Pricer::charge_wait(const SacctRow& run, Holding holding, Time until) {
  if (run.submit == Time{} || !run.dated) return;
  holding.line.kind = Kind::kWaiting;
  holding.line.cause = Cause::kNone;
  holding.when = {parts_.is_later ? run.held.from : run.submit, until};
  holding.run = nullptr;
  slicer_.charge(holding);
}

void Pricer::finish() {
  for (const auto& record : ledger_.books.runs) {
    const bool is_free = !record.started || record.verdict == Verdict::kSiteFault;
    if (record.pool.empty() || is_free || matched_.contains(&record)) continue;
    // Only a run's meters say for how long it was on a shared machine.
    auto held = machines_.held_for(record);
    const auto opened = first_opened(record);
    if (opened) held.from = *opened;
    if (record.mode != Mode::kExclusive) held.to = last_closed(record).value_or(held.from + 1s);
    if (held.from > ledger_.now - kTimeToWriteRow) continue;
    // Its machine can outlast its row, which sacct then leaves out of this period.
    if (held.from < terms_.period.from && held.to < terms_.period.from + kTimeToSeeLoss) continue;
    const JobRef job{.id = record.key.job.value, .form = JobRef::Form::kPlain};
    settle({job, held, Mismatch::Lack::kRow},
           {.line = {.job = job, .pool = names_.of(record.pool)}});
  }
  machines_.charge_rest(slicer_);
  slicer_.report_unpriced();
}

}  // namespace capacity::billing
