#include "tests/simulator/bill_check.h"

#include <algorithm>
#include <sstream>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "pricing/pricer.h"
#include "sacct/sacct.h"
#include "tests/simulator/tariffs.h"
#include "tests/simulator/world.h"

namespace capacity::model {
namespace {

// By then, sbill no longer takes a mismatch for news that has yet to arrive.
constexpr Seconds kTimeToBill = 1h;
// A machine that is found lost counts as that from its last sighting, if that was so recent.
constexpr Seconds kLookBack = 2min;

const Pool& pool_of(const World& w, const TrueRun& run) {
  return *find_pool(w.config, w.terms_of(run.job).pool);
}

// The GPUs that nobody else could use for its sake alone.
std::int64_t gpus_of(const World& w, const TrueRun& run) {
  const bool is_exclusive = w.terms_of(run.job).mode == Mode::kExclusive;
  return is_exclusive ? pool_of(w, run).gpus * std::ssize(run.job.nodes) : run.job.gpus;
}

Money rate_due(const World& w, const TrueRun& run) {
  return true_rate(w.config, pool_of(w, run), *find_source(w.config, run.vms.front()->source),
                   run.job);
}

// The machine that the cloud took first from under the run, or null.
const Vm* first_lost(const TrueRun& run) {
  const Vm* first = nullptr;
  for (const auto* vm : run.vms) {
    if (vm->ended && *vm->ended <= run.to && (first == nullptr || vm->ended < first->ended))
      first = vm;
  }
  return first;
}

bool is_plainly_charged(const TrueRun& run) {
  return !run.vms.empty() && !run.had_gpu_fault && first_lost(run) == nullptr &&
         run.state != "NODE_FAIL" && run.state != "RESIZING" && !run.job.resized;
}

// The model lets a job finish on a dead node. If that is long after, sbill must ask the admin.
bool outlived_its_machine(const TrueRun& run) {
  const auto* lost = first_lost(run);
  return lost != nullptr && run.state == "COMPLETED" && run.to > *lost->ended + 10min - kLookBack;
}

std::string sacct_output(const World& w) {
  std::string text =
      "JobID|JobIDRaw|Account|User|Partition|State|Submit|Start|End|TimelimitRaw|NodeList|"
      "AllocTRES|QOS\n";
  for (const auto& run : w.history) {
    const Job& job = run.job;
    // A later size of a run has the moment of the change as its Submit, and the run's own Start.
    text += fmt::format(
        "{0}|{0}|{1}|{2}|{3}|{4}|{5}|{6}|{7}|{8}|{9}|node={10},gres/gpu={11}|{12}\n", job.label,
        job.account, job.user, job.partition, run.state,
        format_time(job.resized.value_or(job.submit)), format_time(job.start), format_time(run.to),
        job.limit.count() / 60, join(job.nodes, ","), job.nodes.size(), gpus_of(w, run), job.qos);
  }
  return text;
}

Books books_of(World& w) {
  Books books{.next = Bookmark{}};
  while (books.next) add_page(books, w.ask(api::GetBooks{{}, w.now + kDay, books.next}).value());
  return books;
}

struct Bill {
  std::vector<billing::Charge> charges;
  std::vector<billing::Mismatch> mismatches;
};

void tell_of_bill(World& w, const Books& books, const Bill& bill) {
  const auto output = sacct_output(w);
  for (const auto line : split(output, '\n')) w.note(fmt::format("sacct: {}", line));
  for (const auto& record : books.runs) w.note("the books have " + dump_json(record));
  for (const auto& charge : bill.charges) {
    const auto& line = charge.line;
    const auto& amounts = charge.amounts;
    if (amounts.gpu_time == 0 || !line.job) continue;
    w.note(fmt::format("job {} has {} GPU-seconds of {} from {}", line.job.id,
                       billing::to_seconds(amounts.gpu_time), describe(line.kind, line.cause),
                       format_time(charge.when.from)));
  }
}

Bill make_bill(World& w, const Books& books) {
  billing::Names names;
  billing::Problems problems;
  std::map<billing::JobRef, std::vector<billing::SacctRow>> rows;
  billing::SacctOptions options{.dumped = w.now};
  for (const auto& pool : w.config.pools) {
    for (const auto mode : modes_of(pool))
      options.cloud_partitions.push_back(partition_name(pool, mode));
  }
  std::istringstream input(sacct_output(w));
  const auto read = billing::read_sacct(
      input, "sacct", options,
      {names, problems, [&](const billing::SacctRow& row) { rows[row.job].push_back(row); }});
  if (!read) throw std::runtime_error(read.error());
  if (problems.has_errors()) throw std::runtime_error(problems.errors().front());

  Bill bill;
  const billing::Zone utc;
  const std::vector<billing::Credit> credits;
  const billing::Terms terms{w.config, utc, credits};
  const billing::CloudBooks ledger{billing::CloudBooks::Access::kRead, books, w.now + kTimeToBill};
  billing::Pricer pricer(terms, ledger, names, problems,
                         [&](const billing::Charge& charge) { bill.charges.push_back(charge); });
  for (auto& [job, its_rows] : rows) {
    billing::merge_copies(its_rows, names, problems);
    pricer.price(its_rows);
  }
  pricer.finish();
  bill.mismatches = pricer.mismatches();
  if (w.tells_all) tell_of_bill(w, books, bill);
  return bill;
}

class Judge {
 public:
  Judge(World& world, const Books& books, const Bill& bill)
      : w_(world), books_(books), bill_(bill) {}

  void check_machines() {
    std::map<std::string, Seconds> booked;
    Wide paid = 0;
    for (const auto& stint : books_.stints) {
      const auto length = stint.to.value_or(w_.now + kTimeToBill) - stint.from;
      paid += Wide{kWhole} * stint.price.micros * stint.count * length.count();
      if (stint.use == Use::kUnusedReservation) continue;
      if (!stint.to) promises_.fail("the books balance", "{} is still being booked", stint.machine);
      booked[stint.machine] += length;
    }
    for (const auto& charge : bill_.charges) paid -= charge.amounts.paid;
    const bool knows_all =
        std::ranges::none_of(w_.history, [&](const TrueRun& run) { return is_excused(run); });
    if (billing::to_cents(paid) != Money{} && knows_all)
      promises_.fail("the books balance", "the bill does not add up to what the clouds were paid");
    for (const auto& [address, vm] : w_.cloud.vms) {
      // One that came and went between two looks is not in the ledger.
      if (vm.seen.name == address && booked.contains(address) && !promises_.is_excused(vm))
        check_machine(vm, booked.at(address));
    }
  }

  void check_runs() {
    std::map<JobId, Wide> by_family;
    std::map<JobId, Wide> by_job;
    std::set<JobId> excused;
    for (const auto& run : w_.history) {
      if (is_excused(run)) excused.insert(run.job.family);
      if (is_excused(run)) continue;
      const auto cost = check_run(run);
      by_family[run.job.family] += cost;
      by_job[run.job.id] += cost;
      check_stored(run);
    }
    for (const auto& [id, cost] : by_job) {
      const Tag& tag = w_.asked(id).tag;
      if (tag.resumable && cost > billing::to_cost(most_quoted(id, *tag.quote) + Money{100}))
        promises_.fail("one price", "job {}'s slices cost more than its quote", id.value);
    }
    for (const auto& [family, cost] : by_family) {
      const auto most = w_.asked(family).tag.max_cost;
      if (most && cost > billing::to_cost(*most) && !excused.contains(family) &&
          !promises_.had_outage({}, w_.now))
        promises_.fail("spending is bounded", "job {} is past its --max-cost", family.value);
    }
    for (const auto& mismatch : bill_.mismatches) {
      const bool has_excuse = std::ranges::any_of(w_.history, [&](const TrueRun& run) {
        return run.job.id.value == mismatch.job.id &&
               (is_excused(run) || had_wrong_clock(run) || was_never_seen(run) ||
                outlived_its_machine(run));
      });
      if (!has_excuse && !promises_.is_excused(Job{.id = {mismatch.job.id}, .submit = w_.now}))
        promises_.fail("the bill is true", "job {} cannot be billed", mismatch.job.id);
    }
  }

 private:
  Money most_quoted(JobId id, const Quote& first) const {
    const auto later = w_.requoted.find(id);
    return later != w_.requoted.end() ? later->second : first.most;
  }

  bool is_excused(const TrueRun& run) const {
    return promises_.is_excused(run.job) ||
           std::ranges::any_of(run.vms, [&](const Vm* vm) { return promises_.is_excused(*vm); });
  }

  bool had_wrong_clock(const TrueRun& run) const {
    return promises_.had_wrong_clock(run.from - 10min, promises_.noticed_by(run.to));
  }

  // The broker was away, or did not have its pool. sbill cannot tell that from a lost ledger, and
  // asks the admin.
  bool was_never_seen(const TrueRun& run) const {
    const auto stored = stored_run(run);
    return run.vms.empty() &&
           (stored ? stored->record.pool.empty() : promises_.noticed_by(run.from) > run.to);
  }

  std::optional<Run> stored_run(const TrueRun& run) const {
    return w_.broker.real().ledger->find_run(run.job.id, run.job.restarts).value();
  }

  void check_machine(const Vm& vm, Seconds booked) {
    const Time from = vm.seen.started.value();
    const Time to = vm.ended.value_or(w_.now);
    const auto slack = promises_.had_wrong_clock(from - 2min, promises_.noticed_by(to))
                           ? 2 * kLargestClockError
                           : 0s;
    const bool is_short = booked + slack + w_.cloud.time_to_delete < to - from;
    if (is_short || booked - slack > promises_.noticed_by(to) - from) {
      promises_.fail("the books balance", "{} lived for {} s, and {} are booked", vm.seen.name,
                     (to - from).count(), booked.count());
    }
  }

  // Returns all that the run is charged.
  Wide check_run(const TrueRun& run) {
    const Job& job = run.job;
    const auto quote = w_.terms_of(job).quote;
    Wide cost = 0;
    Wide time = 0;
    for (const auto& charge : bill_.charges) {
      const auto& line = charge.line;
      const auto& amounts = charge.amounts;
      if (line.job.id != job.id.value || line.submit != job.resized.value_or(job.submit) ||
          !is_charged(line.kind))
        continue;
      cost += amounts.cost;
      if (line.cause != billing::Cause::kKept && line.cause != billing::Cause::kUserExclusive)
        time += amounts.gpu_time;
      if (quote && line.rate > quote->rate && amounts.cost > 0)
        promises_.fail("the bill is true", "job {} is charged more than its quoted rate",
                       job.label);
      if (!job.qos.empty() && !w_.was_edited && !run.vms.empty() && amounts.gpu_time > 0 &&
          line.rate != rate_due(w_, run))
        promises_.fail("one price", "job {} is not charged its own rate", job.label);
    }
    if (quote && cost > billing::to_cost(most_quoted(job.id, *quote) + Money{1}))
      promises_.fail("spending is bounded", "job {} is charged more than its quote", job.label);
    const auto charged = billing::to_seconds(time);
    const auto [least, most] = bounds_of(run);
    if (charged < least * gpus_of(w_, run) || charged > most * gpus_of(w_, run)) {
      promises_.fail("the bill is true",
                     "job {} ({} at {}) is charged {} GPU-seconds, not {} to {}", job.label,
                     run.state, to_epoch(run.to) % 100'000, charged, least * gpus_of(w_, run),
                     most * gpus_of(w_, run));
    }
    return cost;
  }

  // The fewest and the most seconds that the run may be charged for.
  std::pair<std::int64_t, std::int64_t> bounds_of(const TrueRun& run) const {
    if (run.vms.empty()) return {0, may_seem_started(run) ? (run.to - run.from).count() : 0};
    const auto* lost = first_lost(run);
    const auto until = std::min(run.to, run.job.start + run.job.limit);
    const auto length = std::max(until - run.from, 0s).count();
    if (had_wrong_clock(run)) return {0, length + 2 * kLargestClockError.count()};
    if (run.state == "RESIZING" || run.job.resized) return {0, length};
    if (run.had_gpu_fault) return {0, has_unsent_records(run) || lost != nullptr ? length : 0};
    if (lost != nullptr && lost->seen.state == CloudMachine::State::kPreempted)
      return {std::max(std::min(*lost->ended, until) - run.from - kLookBack, 0s).count(), length};
    if (run.state == "NODE_FAIL") return {0, 0};
    return {lost != nullptr || left_no_trace(run) || promises_.may_seem_lost(run) ? 0 : length,
            length};
  }

  // Only the clock, or a record that a full disk kept out of the ledger, says that it only waited.
  bool may_seem_started(const TrueRun& run) const {
    return run.only_held_gpus || had_wrong_clock(run) ||
           (!stored_run(run) && promises_.had_full_disk(run.from, run.to));
  }

  // It ran while the broker was away, and its machine went before its meter could be read.
  bool left_no_trace(const TrueRun& run) const {
    return promises_.noticed_by(run.from) > run.to && promises_.had_outage(run.from, run.to) &&
           has_unsent_records(run);
  }

  static bool has_unsent_records(const TrueRun& run) {
    return std::ranges::any_of(run.vms, [](const Vm* vm) { return !vm->outbox.empty(); });
  }

  void check_stored(const TrueRun& run) {
    const auto stored = stored_run(run);
    if (stored && !stored->ended)
      promises_.fail("the books balance", "a run of job {} never ends", run.job.label);
    if (stored && stored->started && !stored->record.pool.empty() && run.vms.empty() &&
        !may_seem_started(run) && run.state != "NODE_FAIL")
      promises_.fail("the bill is true", "job {} only waited, and is booked as started",
                     run.job.label);
  }

  World& w_;
  Promises& promises_ = w_.promises;
  const Books& books_;
  const Bill& bill_;
};

}  // namespace

void check_bill(World& world) {
  const auto books = books_of(world);
  const auto bill = make_bill(world, books);
  Judge judge(world, books, bill);
  judge.check_machines();
  judge.check_runs();
  world.promises.throw_if_broken();
}

Money least_charged(const World& world, const std::string& account) {
  Money sum;
  for (const auto& run : world.history) {
    // The broker cannot have counted what it has yet to hear of.
    if (run.job.account == account && is_plainly_charged(run) &&
        world.promises.noticed_by(run.to) < world.now)
      sum += cost_of(rate_due(world, run), gpus_of(world, run),
                     std::min(run.to - run.from, run.job.limit));
  }
  return sum;
}

Money least_paid(const World& world) {
  Money sum;
  for (const auto& stint : world.stints) {
    const auto vm = world.cloud.vms.find(stint.machine);
    if (vm == world.cloud.vms.end()) continue;
    const auto to = std::min(*stint.to, vm->second.ended.value_or(world.now));
    sum += cost_of(find_source(world.config, vm->second.source)->price, 1,
                   std::max(to - stint.from, 0s));
  }
  return sum;
}

}  // namespace capacity::model
