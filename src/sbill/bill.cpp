#include "sbill/bill.h"

#include <algorithm>
#include <utility>

#include "sbill/closed_months.h"
#include "sbill/doubts.h"
#include "sbill/input.h"
#include "sbill/late_runs.h"
#include "sbill/overpayments.h"
#include "sbill/rows.h"
#include "sbill/sieve.h"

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
  note(needs.account, asks_for(billing, &RateRule::account) || needs_classes(billing), "a rate");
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

void note_mismatches(Site& site, const Request& request, const Pricer& pricer,
                     const ClosedMonths& closed, bool whole_books, Basis& basis) {
  for (const auto& mismatch : pricer.mismatches()) {
    // A closed month stands, whatever has been purged since.
    const auto when = closed.open_part(mismatch.when.within(request.period.value_or(kAllTime)));
    if (when.empty() || (request.job && !request.job->covers(mismatch.job))) continue;
    // sacct may hide from an ordinary user a job that the broker shows.
    if (mismatch.lack == Mismatch::Lack::kRow && !whole_books) continue;
    basis.mismatches.push_back({mismatch.job, when, mismatch.lack});
    if (!request.writing_off) report_mismatch(site, mismatch, when);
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

Interval months_around(Interval span, const Zone& zone) {
  if (span.empty()) return kNoTime;
  return zone.span_of(month_of(zone.day_of(span.from)))
      .with(zone.span_of(month_of(zone.day_of(span.to - 1s))));
}

Result<> price_afresh(Site& site, const Request& request, const Listener& listener,
                      const Archive& archive, ClosedMonths& closed, Basis& basis) {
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
  Overpayments overpayments(basis.credits, site.names);
  bool any_charged = false;
  const auto take = [&](const Charge& charge) {
    overpayments.add(charge);
    if (has_units && !request.job) rounding.add(charge.line, charge.amounts);
    if (closed.intercept(charge.line, charge.amounts, charge.when)) return;
    any_charged = any_charged || is_charged(charge.line.kind);
    listener.charge(charge);
  };
  Pricer pricer(terms, ledger, site.names, site.problems, take);
  bool in_clouds = false;
  const bool is_whole = !request.job && !request.only.any();
  LateRuns late_runs(site, is_whole ? closed.too_old() : kNoTime);
  const auto raw = [&](const std::vector<SacctRow>& all) {
    late_runs.add(all);
    if (listener.rows) listener.rows(all, closed.checked());
  };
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

  note_mismatches(site, request, pricer, closed, ledger.books.whole, basis);
  if (in_clouds && site.options.no_broker) warn_of_billed_waits(site);
  if (!request.job) {
    if (!rows.any_gpu() && !rows.span().empty() && !any_charged) warn_of_no_gpus(site);
    if (!request.period && !rows.span().within(closed.span()).empty()) warn_of_fresh_prices(site);
    report_wrong_credits(site, closed.credits_left_out());
    report_wrong_credits(site, overpayments.found(site.config.currency));
  }
  // Whoever sees only a part of the bill would be told of everybody else's rates.
  if (is_whole && (ledger.books.whole || !uses_broker(site))) {
    for (auto& sentence : pricer.slicer().tariff().unmatched(rows.span().within(open)))
      site.problems.warn("rates that match nothing", std::move(sentence));
  }
  if (auto warned = late_runs.warn(archive, closed.span()); !warned) return warned;

  basis.priced = basis.priced || pricer.has_rates();
  basis.with_clouds = ledger.books.whole && !request.job;
  basis.unmet_credits = pricer.slicer().refunds().unmet();
  basis.cluster = ledger.books.cluster;
  for (const auto& [line, amounts] : rounding.lines()) {
    const auto start = site.zone.start_of(line.day);
    if (!closed.intercept(line, amounts, {start, start})) listener.charge({line, amounts});
  }
  const auto corrections = closed.corrections(basis.with_clouds);
  if (is_whole) warn_of_new_rates(site, corrections);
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
      sieve.pass({line, amounts});
    });
  });
  if (!closings) return tl::unexpected(closings.error());
  basis.priced = std::ranges::any_of(*closings, &Closing::priced);
  basis.with_clouds = std::ranges::any_of(*closings, &Closing::with_clouds) && !request.job;
  basis.closings = std::move(*closings);
  const auto priced = price_afresh(site, request, sieve.listener(), archive, closed, basis);
  if (!priced) return tl::unexpected(priced.error());
  warn_of_accounts(site, sieve.accounts());
  if (request.job && !sieve.found() && basis.mismatches.empty()) {
    return fail(
        "there is no job {}{} {}{}", format_job(*request.job),
        request.only.any() ? " of " + request.only.describe() : "",
        site.options.inputs.empty() ? "that sacct lets you see" : "in the input",
        closed.span().empty() ? "" : ", or in the last billing.correction_months closed months");
  }
  return basis;
}

}  // namespace capacity::billing
