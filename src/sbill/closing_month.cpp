#include <algorithm>
#include <ostream>

#include "capacity/text.h"
#include "sbill/commands.h"
#include "sbill/coverage.h"
#include "sbill/input.h"
#include "sbill/kept_rows.h"
#include "sbill/report.h"
#include "sbill/statement.h"

// `sbill close` and `sbill reopen`
namespace capacity::billing {
namespace {

Result<> check_closable(const Site& site, const Archive& archive, const std::vector<Month>& closed,
                        Month month) {
  if (contains(closed, month)) return fail("{} is closed already", format_month(month));
  if (!closed.empty() && month != closed.back() + std::chrono::months{1}) {
    return fail("months are closed in order, and the next is {}",
                format_month(closed.back() + std::chrono::months{1}));
  }
  if (!archive.may_read_books(closed))
    return fail("you may not read the months closed so far; close it as the user who closed them");
  if (site.now < site.zone.span_of(month).to)
    return fail("{} is not over yet", format_month(month));
  if (site.config.billing.time_zone.empty()) {
    return fail("a closed month needs fixed ends; set time_zone under [billing] in capacity.toml");
  }
  return site.accounts ? Result<>() : tl::unexpected(site.accounts.error());
}

Result<> check_coverage(Site& site, Month month, const Coverage& coverage, const Basis& basis) {
  const auto& options = site.options;
  auto doubts = coverage.doubts(site.names, options.inputs.size() <= 1);
  for (const auto& credit : basis.credits) {
    if (!contains(basis.unmet_credits, credit.number) ||
        credit.when.within(site.zone.span_of(month)).empty())
      continue;
    doubts.push_back({fmt::format("credit {} is for job {}, which is not there", credit.number,
                                  format_job(credit.job)),
                      true});
  }
  std::vector<std::string> grave;
  for (auto& doubt : doubts) {
    // sacct itself gives all that there is.
    if (doubt.is_grave && !options.force && !options.inputs.empty()) {
      grave.push_back(std::move(doubt.text));
    } else {
      site.problems.warn(
          "doubts", fmt::format("the input may not cover {}: {}", format_month(month), doubt.text));
    }
  }
  if (grave.empty()) return {};
  return fail(
      "{} was not closed, because the input does not cover it: {}. Export the whole month "
      "after its end; or add --force if nothing is missing",
      format_month(month), one_line(join(grave, "; "), 700));
}

// The first month fixes the order of all later ones, and nothing before it is ever closed.
Result<> check_first_month(const Site& site, Month month, const LineSums& lines,
                           const Basis& basis) {
  if (lines.empty()) {
    return fail("{} was not closed: it has no charges, and the first month to close must have some",
                format_month(month));
  }
  for (const auto& credit : basis.credits) {
    const auto own = month_of(site.zone.day_of(credit.when.from));
    if (!credit.is_for_account() || credit.withdrawn || own >= month) continue;
    return fail(
        "{0} was not closed: entry {1} for account {2} is in {3}, and would be on no "
        "statement. Close {3} first; or withdraw it, and record it again with --month {0}",
        format_month(month), credit.number, credit.account, format_month(own));
  }
  return {};
}

// All that closing a month freezes.
struct Frozen {
  Closing closing;
  LineSums lines;
  std::vector<SacctRow> rows;
};

Result<Closing> start_closing(const Site& site, const Archive& archive, Month month) {
  return archive.reopenings().map([&](const std::vector<Reopening>& reopenings) {
    Closing closing{.month = month,
                    .time_zone = site.zone.name(),
                    .currency = site.config.currency,
                    .closed = site.now,
                    .closed_by = own_name(),
                    .issuer = site.config.billing.issuer,
                    .issuer_address = site.config.billing.issuer_address};
    for (const auto& one : reopenings) {
      if (one.month == month) closing.revision = one.revision + 1;
    }
    return closing;
  });
}

Result<Frozen> freeze(Site& site, const Archive& archive, Month month, bool is_first,
                      Report& report) {
  const auto span = site.zone.span_of(month);
  const auto before = is_first ? Closing{} : archive.closing(month - std::chrono::months{1});
  if (!before) return tl::unexpected(before.error());
  auto closing = start_closing(site, archive, month);
  if (!closing) return tl::unexpected(closing.error());

  Frozen frozen;
  Coverage coverage(month, site.zone);
  AccountMonths months;
  const auto basis = make_bill(site, report.request,
                               {.charge =
                                    [&](const Charge& charge) {
                                      const auto& line = charge.line;
                                      frozen.lines[line] += charge.amounts;
                                      report.add(charge);
                                      if (has_payer(line, charge.amounts))
                                        months[site.names[line.account]].add(line, charge.amounts);
                                    },
                                .run = [&](const Piece& piece) { coverage.add_run(piece.run); },
                                .rows =
                                    [&](const std::vector<SacctRow>& rows, Interval checked) {
                                      for (const auto& row : rows) coverage.add_row(row);
                                      keep_rows(rows, span, checked, site, frozen.rows);
                                    }});
  if (!basis) return tl::unexpected(basis.error());
  if (site.problems.has_errors()) {
    return fail("{} was not closed, because its bill is incomplete", format_month(month));
  }
  if (uses_broker(site) && !basis->with_clouds) {
    return fail(
        "{} was not closed: that needs the whole of the broker's books, which only Slurm's "
        "admins may see",
        format_month(month));
  }
  const auto checked =
      (is_first ? check_first_month(site, month, frozen.lines, *basis) : Result<>()).and_then([&] {
        return check_coverage(site, month, coverage, *basis);
      });
  if (!checked) return tl::unexpected(checked.error());

  closing->priced = basis->priced;
  closing->with_clouds = basis->with_clouds;
  for (const auto& credit : basis->credits) {
    if (!credit.withdrawn) closing->credits.push_back(credit.number);
  }
  closing->statements = draw_up(span, months, before->statements, basis->credits);
  fill_in_details(closing->statements, months, *site.accounts, site.names);
  frozen.closing = std::move(*closing);
  report.basis = *basis;
  return frozen;
}

}  // namespace

Result<> close_month(Site& site, Month month, std::ostream& out) {
  const Archive archive(site.config.billing.directory);
  const bool dry_run = site.options.dry_run;
  // A dry run makes no file, but fails as the real one would if there is no directory.
  const auto lock =
      dry_run && !site.config.billing.directory.empty() ? Descriptor() : archive.lock();
  if (!lock) return tl::unexpected(lock.error());
  const auto closed = archive.closed_months();
  if (!closed) return tl::unexpected(closed.error());
  if (auto closable = check_closable(site, archive, *closed, month); !closable) return closable;

  Report report(site,
                {.period = site.zone.span_of(month),
                 .daily = true,
                 .needs = {.account = "closing a month"},
                 .departments = Request::DepartmentsWanted::kIfKnown},
                {Dimension::kAccount}, Format::kTable);
  const auto frozen = freeze(site, archive, month, closed->empty(), report);
  if (!frozen) return tl::unexpected(frozen.error());
  if (dry_run) {
    write_table(out, report);
    out << fmt::format("This was a dry run: {} can be closed, and is still open.\n",
                       format_month(month));
    return {};
  }
  report.basis.closings = {frozen->closing};
  // It is the file of lines that makes a month closed, so that comes last.
  return archive.write_rows(month, frozen->rows, site.names)
      .and_then([&] { return archive.write(frozen->closing, frozen->lines, site.names); })
      .map([&] { write_table(out, report); });
}

Result<> reopen_month(Site& site, Month month, std::ostream& out) {
  const Archive archive(site.config.billing.directory);
  const auto lock = archive.lock();
  if (!lock) return tl::unexpected(lock.error());
  const auto closed = archive.closed_months();
  if (!closed) return tl::unexpected(closed.error());
  if (!contains(*closed, month)) return fail("{} is not closed", format_month(month));
  if (month != closed->back()) {
    return fail("only the last closed month can be reopened, and that is {}",
                format_month(closed->back()));
  }
  // What this month had learnt of earlier ones is not in its own export, and must not be lost.
  const auto start = site.zone.span_of(month).from;
  std::vector<SacctRow> earlier;
  auto carried = archive.read_rows(month, site.names, [&](const SacctRow& row) {
    if (row.held.from < start && closed->size() > 1) earlier.push_back(row);
  });
  return carried
      .and_then(
          [&] { return add_kept_rows(site, archive, month - std::chrono::months{1}, earlier); })
      .and_then([&] { return archive.closing(month); })
      .and_then([&](const Closing& closing) {
        return archive.reopen({month,
                               closing.revision,
                               {std::string(trim(site.options.reason)), site.now, own_name()}});
      })
      .map([&] {
        out << fmt::format(
            "Reopened {0}. Its statements are void, and get new numbers when you run "
            "`sbill close {0}`.\n",
            format_month(month));
      });
}

Result<> list_reopenings(const Site& site, std::ostream& out) {
  return Archive(site.config.billing.directory)
      .reopenings()
      .map([&](const std::vector<Reopening>& all) {
        for (const auto& [month, revision, undoing] : all) {
          out << one_line(fmt::format("{}, revision {}: {} (by {} on {})", format_month(month),
                                      revision, undoing.reason, undoing.by,
                                      format_day(site.zone.day_of(undoing.time))),
                          2000)
              << '\n';
        }
      });
}

}  // namespace capacity::billing
