#include <algorithm>
#include <ostream>

#include "capacity/text.h"
#include "sbill/aiming.h"
#include "sbill/commands.h"
#include "sbill/input.h"
#include "sbill/job_story.h"
#include "sbill/kept_rows.h"
#include "sbill/report.h"

// `sbill credit`, `sbill charge` and `sbill prepay`
namespace capacity::billing {
namespace {

// Says where a credit for a closed month will show, or refuses one that never would.
Result<std::string> where_it_shows(const Site& site, const std::vector<Month>& closed,
                                   const Credit& credit) {
  if (!closed.empty() && credit.when.to <= site.zone.span_of(closed.front()).from) {
    return fail(
        "the books begin with {}, so no statement would show this; use `sbill credit --account`",
        format_month(closed.front()));
  }
  std::string note;
  for (const auto month : closed) {
    // An amount was weighed at today's rates, which an unchecked month need not have billed.
    if (site.zone.span_of(month).within(credit.when.with(credit.weighed)).empty()) continue;
    const auto age = (closed.back() - month).count() + 1;
    if (age > site.config.billing.correction_months) {
      return fail(
          "{} is closed and no longer checked for changes; set billing.correction_months "
          "to at least {} first",
          format_month(month), age);
    }
    if (site.zone.span_of(month).within(credit.when).empty()) continue;
    note = fmt::format("{} is closed, so it shows as a correction in {}.\n", format_month(month),
                       format_month(closed.back() + std::chrono::months{1}));
  }
  return note;
}

// A month of version 1 has kept no rows, so those that an outage touches are taken from the input.
std::vector<SacctRow> rows_around(Site& site, Interval outage) {
  const auto& zone = site.zone;
  const Interval days{zone.start_of(zone.day_of(outage.from)),
                      zone.start_of(zone.day_of(outage.to) + std::chrono::days{1})};
  std::vector<SacctRow> rows;
  const RowSink keep = [&](const SacctRow& row) {
    if (!row.held.within(days).empty()) rows.push_back(row);
  };
  const auto read =
      site.options.inputs.empty() ? ask_sacct(site, days, keep) : read_files(site, {}, keep);
  if (!read) {
    site.problems.warn("warnings",
                       fmt::format("the next bill will need the jobs of that time in its input: {}",
                                   read.error()));
  }
  return rows;
}

// The books keep the rows that a credit in a closed month needs, so that no later bill needs the
// file.
Result<> keep_rows_for(Site& site, const Archive& archive, const std::vector<Month>& closed,
                       const Credit& credit, std::vector<SacctRow> rows) {
  for (const auto month : closed) {
    if (site.zone.span_of(month).within(credit.when).empty()) continue;
    // The last month's rows count as the newest.
    if (credit.job) return add_kept_rows(site, archive, closed.back(), rows);
    const auto closing = archive.closing(month);
    if (!closing) return tl::unexpected(closing.error());
    if (closing->has_evidence()) continue;
    if (rows.empty()) rows = rows_around(site, credit.when);
    if (auto added = add_kept_rows(site, archive, month, rows); !added) return added;
  }
  return {};
}

Result<> withdraw_credit(Site& site, const Archive& archive, const std::vector<Month>& closed,
                         std::vector<Credit> credits, int number, std::ostream& out) {
  const auto credit = std::ranges::find(credits, number, &Credit::number);
  if (credit == credits.end())
    return fail("there is no credit {}; `sbill credit --list` shows their numbers", number);
  if (credit->withdrawn) return fail("it is withdrawn already: {}", describe(*credit, site));
  credit->withdrawn = Undoing{std::string(trim(site.options.reason)), site.now, own_name()};
  return archive.put(*credit).map([&] {
    out << "Withdrew " << describe(*credit, site) << '\n';
    if (closed.empty() || credit->when.from >= site.zone.span_of(closed.back()).to) return;
    out << fmt::format("Its month is closed, so this shows in {}.\n",
                       format_month(closed.back() + std::chrono::months{1}));
  });
}

}  // namespace

Result<> list_credits(const Site& site, std::ostream& out) {
  const Archive archive(site.config.billing.directory);
  const auto only = Narrowing::from(site.options.account, "", "");
  return (archive.may_read_all_credits() ? archive.all_credits() : archive.credits())
      .map([&](const std::vector<Credit>& credits) {
        for (const auto& credit : credits) {
          if (only.allows_account(credit.account)) out << describe(credit, site) << '\n';
        }
      });
}

Result<> record_credit(Site& site, const Selection& selection, std::ostream& out) {
  const auto& options = site.options;
  const Archive archive(site.config.billing.directory);
  const auto lock = archive.lock();
  if (!lock) return tl::unexpected(lock.error());
  auto credits = archive.all_credits();
  if (!credits) return tl::unexpected(credits.error());
  const auto closed = archive.closed_months();
  if (!closed) return tl::unexpected(closed.error());
  if (selection.withdraw)
    return withdraw_credit(site, archive, *closed, std::move(*credits), *selection.withdraw, out);

  Credit credit{.reason = std::string(trim(options.reason)),
                .recorded = site.now,
                .recorded_by = own_name(),
                .number = credits->empty() ? 1 : credits->back().number + 1,
                .cluster = lower(trim(options.cluster)),
                .effect = options.command == Options::Command::kCharge ? Credit::Effect::kFee
                          : options.command == Options::Command::kPrepay
                              ? Credit::Effect::kPrepayment
                              : Credit::Effect::kCredit};
  const auto& job = selection.job;
  const auto& period = selection.period;
  std::vector<SacctRow> rows;
  auto aimed = !options.account.empty() ? aim_at_account(site, *closed, selection, credit)
               : !job ? aim_at_outage(site, archive, period.value_or(kAllTime), credit)
               : period && !selection.month ? aim_at_mismatch(site, *job, *period, credit)
                                            : aim_at_job(site, *job, selection, credit, rows);
  if (!aimed) return aimed;
  const auto note = where_it_shows(site, *closed, credit);
  if (!note) return tl::unexpected(note.error());
  return keep_rows_for(site, archive, *closed, credit, std::move(rows))
      .and_then([&] { return archive.put(credit); })
      .map([&] {
        // In the order of Credit::Effect.
        constexpr std::array<std::string_view, 3> kDone{"Credited ", "Charged ", "Prepaid "};
        out << kDone.at(static_cast<std::size_t>(credit.effect)) << describe(credit, site) << '\n'
            << *note;
      });
}

}  // namespace capacity::billing
