#include "sbill/bill.h"

#include <algorithm>
#include <map>
#include <utility>

#include "capacity/text.h"
#include "sbill/closed_months.h"
#include "sbill/departments.h"
#include "sbill/input.h"
#include "sbill/rows.h"

namespace capacity::billing {
namespace {

// Adds the columns that the config and the credits call for.
Needs all_needs(const Site& site, Needs needs, const std::vector<Credit>& credits) {
  const auto note = [](std::string& column, bool is_needed, const char* why) {
    if (is_needed && column.empty()) column = why;
  };
  const auto& billing = site.config.billing;
  for (const auto& rate : billing.rates) note(needs.dates, rate.from || rate.until, "a rate");
  note(needs.partition, asks_for(billing, &RateRule::pool), "a rate");
  note(needs.account,
       asks_for(billing, &RateRule::account) || asks_for(billing, &RateRule::customer_class),
       "a rate");
  note(needs.qos, asks_for(billing, &RateRule::qos), "a rate");
  note(needs.cluster, asks_for(billing, &RateRule::cluster), "a rate");
  note(needs.dates, !billing.service_units.empty(), "a service unit");
  for (const auto& credit : credits) {
    if (credit.withdrawn || credit.is_for_account()) continue;
    note(needs.dates, true, "a credit");
    note(needs.partition, !credit.pool.empty(), "a credit");
    note(needs.cluster, !credit.job && !credit.cluster.empty(), "an outage");
  }
  note(needs.dates, uses_broker(site), "the broker's ledger");
  note(needs.partition, !site.config.pools.empty(), "a pool's rate");
  return needs;
}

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

// Prepayments are no part of a bill. They pay for it.
void add_account_amounts(Site& site, const std::vector<Credit>& credits, Interval period,
                         const ChargeSink& sink) {
  for (const auto& credit : credits) {
    if (!credit.is_for_account() || credit.withdrawn ||
        credit.effect == Credit::Effect::kPrepayment || !period.contains(credit.when.from)) {
      continue;
    }
    const bool is_fee = credit.effect == Credit::Effect::kFee;
    const auto cost = to_cost(credit.amount.value_or(Money{}));
    sink({.line = {.account = site.names.of(credit.account),
                   .reason = site.names.of(credit.reason),
                   .day = site.zone.day_of(credit.when.from),
                   .kind = is_fee ? Kind::kFee : Kind::kCredit},
          .amounts = {.cost = is_fee ? cost : -cost},
          .when = credit.when});
  }
}

// A rate that is edited in place reaches back, which is seldom what was meant.
void warn_of_new_rates(Site& site, const LineSums& corrections) {
  std::map<Day, Wide> sums;
  for (const auto& [line, amounts] : corrections) {
    if (site.names[line.reason] == kRateHasChanged) sums[line.corrects] += amounts.cost;
  }
  for (const auto& [month, cost] : sums) {
    site.problems.warn(
        "months whose rates have changed",
        fmt::format("the rates for {} have changed since it was closed, which makes corrections of "
                    "{}; if they are meant for later months, give them from and until",
                    format_month(month_of(month)),
                    format_money(to_cents(cost), site.config.currency)));
  }
}

Interval months_around(Interval span, const Zone& zone) {
  if (span.empty()) return kNoTime;
  return zone.span_of(month_of(zone.day_of(span.from)))
      .with(zone.span_of(month_of(zone.day_of(span.to - 1s))));
}

Result<> price_afresh(Site& site, const Request& request, const Listener& listener,
                      ClosedMonths& closed, Basis& basis) {
  auto needs = request.needs;
  if (request.period) needs.dates = "a period";
  const auto open = closed.open_part(request.period.value_or(kAllTime));
  const auto period = closed.to_price(request.period.value_or(kAllTime));
  if (period.empty()) return {};
  Rows rows(site, request, period);
  auto read = rows.read(all_needs(site, needs, basis.credits)).and_then([&] {
    return closed.read_kept_rows([&](const SacctRow& row) { rows.add(row); });
  });
  if (!read) return read;
  const auto ledger = ask_broker(site, rows.ledger_span());

  const bool has_units = !site.config.billing.service_units.empty();
  const Terms terms{site.config,
                    site.zone,
                    basis.credits,
                    period,
                    request.daily || has_units || closed.matter(),
                    open,
                    closed.past_classes()};
  UnitRounding rounding;
  bool any_charged = false;
  const auto take = [&](const Charge& charge) {
    if (closed.intercept(charge)) return;
    if (has_units && !request.job) rounding.add(charge.line, charge.amounts);
    any_charged = any_charged || is_charged(charge.line.kind);
    listener.charge(charge);
  };
  Pricer pricer(terms, ledger, site.names, site.problems, take);
  bool in_clouds = false;
  Rows::Visit raw;
  if (listener.rows) raw = [&](const auto& all) { listener.rows(all, closed.checked()); };
  auto priced = rows.each_job(raw, [&](const std::vector<SacctRow>& runs) {
    const bool complete = pricer.price(runs);
    for (const auto& piece : pricer.pieces()) {
      if (listener.run) listener.run(piece);
      if (complete) closed.saw(piece.run);
      in_clouds = in_clouds || piece.run.nodes != Name{};
    }
  });
  if (!priced) return priced;
  pricer.finish();
  add_account_amounts(site, basis.credits,
                      request.period ? period : months_around(rows.span(), site.zone), take);

  auto& problems = site.problems;
  note_mismatches(site, request, pricer, closed, ledger.books.whole, basis);
  if (in_clouds && site.options.no_broker) {
    problems.warn("warnings",
                  "with --no-broker, jobs in cloud partitions are billed for all "
                  "the time that sacct shows, which can include their wait");
  }
  if (!request.job && !rows.any_gpu() && !rows.span().empty() && !any_charged) {
    problems.warn("warnings",
                  "no job here has a GPU in AllocTRES; if some had one, add "
                  "gres/gpu to AccountingStorageTRES in slurm.conf");
  }
  // Whoever sees only a part of the bill would be told of everybody else's rates.
  if (!request.job && !request.only.any() && (ledger.books.whole || !uses_broker(site))) {
    for (auto& sentence : pricer.slicer().tariff().unmatched(rows.span().within(open)))
      problems.warn("rates that match nothing", std::move(sentence));
  }
  for (auto& sentence : request.job ? std::vector<std::string>() : closed.credits_left_out()) {
    site.options.force ? problems.warn("credits that are left out", std::move(sentence))
                       : problems.error("credits that are left out", std::move(sentence));
  }

  basis.priced = basis.priced || pricer.has_rates();
  basis.with_clouds = ledger.books.whole && !request.job;
  basis.unmet_credits = pricer.slicer().refunds().unmet();
  basis.cluster = ledger.books.cluster;
  const auto corrections = closed.corrections(basis.with_clouds);
  if (!request.job && !request.only.any()) warn_of_new_rates(site, corrections);
  for (const auto& [line, amounts] : rounding.lines()) listener.charge({line, amounts});
  for (const auto& [line, amounts] : corrections) listener.charge({line, amounts});
  return {};
}

Result<std::vector<Credit>> read_credits(Site& site, const Archive& archive,
                                         const Request& request) {
  if (archive.may_read_all_credits()) return archive.all_credits();
  if (!request.job) {
    site.problems.warn(
        "warnings",
        "credits and charges for whole accounts are left out, since you may not read "
        "their record");
  }
  return archive.credits();
}

// Passes on the lines that were asked for, with their departments.
class Sieve {
 public:
  Sieve(Site& site, const Request& request, const Listener& listener)
      : site_(site),
        request_(request),
        listener_(listener),
        departments_(site, request.departments == Request::DepartmentsWanted::kYes) {}

  Listener listener() {
    Listener sieved{[this](const Charge& charge) { pass(charge, false); }, {}, listener_.rows};
    if (!request_.job && !listener_.run) return sieved;
    sieved.run = [this](const Piece& piece) {
      const auto& run = piece.run;
      if (!wants(
              {.job = run.job, .cluster = run.cluster, .account = run.account, .user = run.user}))
        return;
      found_ = true;
      if (listener_.run) listener_.run(piece);
    };
    return sieved;
  }

  void pass(const Charge& charge, bool is_frozen) {
    if (!wants(charge.line)) return;
    found_ = true;
    if (!is_frozen) accounts_.note(charge.line.account);
    if (request_.departments == Request::DepartmentsWanted::kNo || charge.line.department != Name{})
      return listener_.charge(charge);
    auto placed = charge;
    placed.line.department = departments_.of(charge.line);
    listener_.charge(placed);
  }

  bool found() const { return found_; }

  // Such an account has no class or cost code, which may be an oversight.
  void warn_of_unlisted_accounts() const {
    if (site_.config.billing.accounts.empty() || !site_.accounts) return;
    for (std::uint32_t i = 1; i < accounts_.seen.size(); ++i) {
      const auto& name = site_.names[Name{i}];
      if (accounts_.seen[i] == 0 || site_.accounts->contains(lower(name))) continue;
      site_.problems.warn("accounts that the accounts file lacks",
                          fmt::format("account {} is not in {}, so it has no class or cost code",
                                      name, site_.config.billing.accounts));
    }
  }

 private:
  struct NamesSeen {
    std::vector<char> seen;

    void note(Name name) {
      if (seen.size() <= name.value) seen.resize(name.value + 1);
      seen[name.value] = 1;
    }
  };

  bool wants(const Line& line) const {
    return (!request_.job || request_.job->covers(line.job)) &&
           (!request_.only.any() || request_.only.allows(line, site_.names));
  }

  Site& site_;
  const Request& request_;
  const Listener& listener_;
  DepartmentFinder departments_;
  NamesSeen accounts_;
  bool found_ = false;
};

}  // namespace

Result<Basis> make_bill(Site& site, const Request& request, const Listener& listener) {
  const Archive archive(site.config.billing.directory);
  auto credits = read_credits(site, archive, request);
  if (!credits) return tl::unexpected(credits.error());
  Basis basis{.credits = std::move(*credits)};
  ClosedMonths closed(site, archive, basis.credits);
  Sieve sieve(site, request, listener);
  auto closings = closed.find(request.period, request.job.has_value()).and_then([&] {
    return closed.replay([&](const Line& line, const Amounts& amounts) {
      sieve.pass({line, amounts}, true);
    });
  });
  if (!closings) return tl::unexpected(closings.error());
  basis.priced = std::ranges::any_of(*closings, &Closing::priced);
  basis.with_clouds = std::ranges::any_of(*closings, &Closing::with_clouds) && !request.job;
  basis.closings = std::move(*closings);
  const auto priced = price_afresh(site, request, sieve.listener(), closed, basis);
  if (!priced) return tl::unexpected(priced.error());
  sieve.warn_of_unlisted_accounts();
  if (request.job && !sieve.found() && basis.mismatches.empty()) {
    return fail("there is no job {}{} {}", format_job(*request.job),
                request.only.any() ? " of " + request.only.describe() : "",
                site.options.inputs.empty() ? "that sacct lets you see" : "in the input");
  }
  return basis;
}

}  // namespace capacity::billing
