#include "sbill/bill.h"

#include <algorithm>
#include <set>
#include <utility>

#include "capacity/pool.h"
#include "sbill/closed_months.h"
#include "sbill/input.h"
#include "sbill/row_store.h"
#include "system/progress.h"

namespace capacity::billing {
namespace {

// Adds the columns that the config and the credits call for.
Needs all_needs(const Site& site, Needs needs, const std::vector<Credit>& credits) {
  const auto note = [&](bool dates, bool partition, const char* why) {
    if (dates && needs.dates.empty()) needs.dates = why;
    if (partition && needs.partition.empty()) needs.partition = why;
  };
  const auto& billing = site.config.billing;
  for (const auto& rate : billing.rates)
    note(rate.from || rate.until, !rate.pool.empty(), "a rate");
  for (const auto& unit : billing.service_units)
    note(true, !unit.terms.pool.empty(), "a service unit");
  for (const auto& credit : credits) note(true, !credit.pool.empty(), "a credit");
  note(uses_broker(site), false, "the broker's ledger");
  note(false, !site.config.pools.empty(), "a pool's rate");
  return needs;
}

// The input's rows, and what is known of them as a whole.
class Rows {
 public:
  Rows(Site& site, const Request& request) : site_(site), request_(request) {}

  Result<> read(Interval period, const Needs& needs) {
    const RowSink sink = [&](const SacctRow& run) { add(run, period); };
    if (!site_.options.inputs.empty()) return read_files(site_, needs, sink);
    progress_.say("asking sacct");
    if (!request_.job) {
      // How a run ended, and how long it was suspended, can be in a row outside the period.
      return ask_sacct(site_, period, sink).and_then([&] {
        return ask_sacct(site_, std::exchange(resized_at_edge_, {}), sink);
      });
    }
    auto read = ask_sacct(site_, std::set{*request_.job}, sink);
    // Which of a user's jobs pays for locking a node depends on the others.
    return read && !locking_.empty() ? ask_sacct(site_, locking_, sink) : read;
  }

  // Whole runs decide their own share, so the ledger must reach past the period.
  Interval ledger_span(Interval period) const {
    if (!request_.period) return request_.job ? Interval{span_.from, site_.now + 1s} : span_;
    return period.with(in_clouds_);
  }

  void warn_if_no_gpus() const {
    if (any_gpu_ || span_.empty() || request_.job) return;
    site_.problems.warn("warnings",
                        "no job here has a GPU in AllocTRES; if some had one, add "
                        "gres/gpu to AccountingStorageTRES in slurm.conf");
  }

  Result<> each_job(const RowStore::Visit& visit) {
    std::int64_t done = 0;
    return store_.each_job([&](std::vector<SacctRow>& rows) {
      for (std::size_t i = 0; i < rows.size(); ++i) progress_.count("priced", ++done);
      merge_copies(rows, site_.names, site_.problems);
      visit(rows);
    });
  }

 private:
  void add(const SacctRow& run, Interval period) {
    progress_.count("read", ++count_);
    const bool wanted = !request_.job || request_.job->covers(run.job);
    if (!wanted && run.nodes == Name{}) return;
    store_.add(run);
    if (!wanted || run.step || !run.started) return;
    any_gpu_ = any_gpu_ || run.gres != Name{};
    span_ = span_.with(run.held);
    if ((run.resized && run.held.to >= period.to) ||
        (run.continues() && run.submit <= period.from)) {
      resized_at_edge_.insert(run.job);
    }
    if (run.nodes == Name{}) return;
    if (!run.held.within(period).empty()) in_clouds_ = in_clouds_.with(run.held);
    const auto partition = find_partition(site_.config, site_.names[run.partition]);
    if (partition && partition->mode == Mode::kUserExclusive) locking_ = locking_.with(run.held);
  }

  Site& site_;
  const Request& request_;
  Progress progress_{"sbill"};
  RowStore store_;
  std::int64_t count_ = 0;
  bool any_gpu_ = false;
  Interval span_ = kNoTime;
  Interval in_clouds_ = kNoTime;
  Interval locking_ = kNoTime;
  std::set<JobRef> resized_at_edge_;
};

// An export may be meant to hold only some jobs, so a run that it lacks is no error.
void report(Site& site, const Mismatch& mismatch, Interval when) {
  const auto job = format_job(mismatch.job);
  const auto way_out =
      fmt::format("`sbill credit --job {} --from {} --to {} --reason TEXT` writes it off", job,
                  format_time(when.from), format_time(when.to));
  if (mismatch.lack == Mismatch::Lack::kMachine) {
    site.problems.error(
        "jobs that do not match the broker's books",
        fmt::format("job {} is not billed: sacct shows it running, and the broker's books show no "
                    "machine for it, or none that you may see. Restore the ledger, or bill from "
                    "sacct alone with --no-broker; or {}",
                    job, way_out));
  } else if (site.options.inputs.empty()) {
    site.problems.error(
        "jobs that do not match the broker's books",
        fmt::format("job {} is not billed: the broker saw it run, and sacct has no row for that "
                    "run. Wait for slurmdbd, or load its archive; or {}",
                    job, way_out));
  } else {
    site.problems.warn("jobs that the input lacks",
                       fmt::format("job {} is not billed: the broker saw it run, and the input has "
                                   "no row for that run; export it with sacct -a -D",
                                   job));
  }
}

void note_mismatches(Site& site, const Request& request, const Pricer& pricer,
                     const ClosedMonths& closed, bool whole_books, Basis& basis) {
  for (const auto& mismatch : pricer.mismatches()) {
    // A closed month stands, whatever has been purged since.
    const auto when = closed.open_part(mismatch.when.within(request.period.value_or(kAllTime)));
    if (when.empty() || (request.job && !request.job->covers(mismatch.job))) continue;
    // sacct may hide from an ordinary user a job that the broker shows.
    if (mismatch.lack == Mismatch::Lack::kRow && !whole_books) continue;
    basis.mismatches.push_back({mismatch.job, when, mismatch.lack});
    if (!request.writing_off) report(site, mismatch, when);
  }
}

Result<> price_afresh(Site& site, const Request& request, const Listener& listener,
                      ClosedMonths& closed, Basis& basis) {
  auto needs = request.needs;
  if (request.period) needs.dates = "a period";
  const auto period = closed.to_price(request.period.value_or(kAllTime));
  if (period.empty()) return {};
  Rows rows(site, request);
  if (auto read = rows.read(period, all_needs(site, needs, basis.credits)); !read) return read;
  rows.warn_if_no_gpus();
  const auto ledger = ask_broker(site, rows.ledger_span(period));

  const bool has_units = !site.config.billing.service_units.empty();
  const Terms terms{site.config, site.zone, basis.credits, period,
                    request.daily || has_units || closed.matter()};
  UnitRounding rounding;
  Pricer pricer(terms, ledger, site.names, site.problems, [&](const Charge& charge) {
    if (closed.intercept(charge)) return;
    if (has_units && !request.job) rounding.add(charge.line, charge.amounts);
    listener.charge(charge);
  });
  bool in_clouds = false;
  auto priced = rows.each_job([&](const std::vector<SacctRow>& runs) {
    const bool complete = pricer.price(runs);
    for (const auto& piece : pricer.pieces()) {
      if (listener.run) listener.run(piece);
      if (complete) closed.saw(piece.run);
      in_clouds = in_clouds || piece.run.nodes != Name{};
    }
  });
  if (!priced) return priced;
  pricer.finish();
  note_mismatches(site, request, pricer, closed, ledger.books.whole, basis);
  if (in_clouds && site.options.no_broker) {
    site.problems.warn("warnings",
                       "with --no-broker, jobs in cloud partitions are billed for all "
                       "the time that sacct shows, which can include their wait");
  }

  basis.priced = basis.priced || pricer.has_rates();
  basis.with_clouds = ledger.books.whole && !request.job;
  for (const auto& lines : {rounding.lines(), closed.corrections(basis.with_clouds)}) {
    for (const auto& [line, amounts] : lines) listener.charge({line, amounts});
  }
  return {};
}

}  // namespace

Result<Basis> make_bill(Site& site, const Request& request, const Listener& listener) {
  const Archive archive(site.config.billing.directory);
  auto credits = archive.credits();
  if (!credits) return tl::unexpected(credits.error());
  auto closed = ClosedMonths::find(site, archive, request.period);
  if (!closed) return tl::unexpected(closed.error());

  auto filtered = listener;
  bool found = false;
  if (request.job) {
    filtered.charge = [&](const Charge& charge) {
      if (!request.job->covers(charge.line.job)) return;
      found = true;
      listener.charge(charge);
    };
    filtered.run = [&](const Piece& piece) {
      if (!request.job->covers(piece.run.job)) return;
      found = true;
      if (listener.run) listener.run(piece);
    };
  }
  auto closings = closed->replay([&](const Line& line, const Amounts& amounts) {
    filtered.charge({line, amounts});
  });
  if (!closings) return tl::unexpected(closings.error());
  Basis basis{.priced = std::ranges::any_of(*closings, &Closing::priced),
              .with_clouds = std::ranges::any_of(*closings, &Closing::with_clouds) && !request.job,
              .closings = std::move(*closings),
              .credits = std::move(*credits)};
  const auto priced = price_afresh(site, request, filtered, *closed, basis);
  if (!priced) return tl::unexpected(priced.error());
  if (request.job && !found && basis.mismatches.empty()) {
    return fail("there is no job {} {}", format_job(*request.job),
                site.options.inputs.empty() ? "that sacct lets you see" : "in the input");
  }
  return basis;
}

}  // namespace capacity::billing
