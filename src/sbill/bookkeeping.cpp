#include <pwd.h>
#include <unistd.h>
#include <algorithm>
#include <ostream>
#include <set>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "sbill/commands.h"
#include "sbill/input.h"
#include "sbill/job_story.h"
#include "sbill/report.h"

// The commands that change the billing directory.
namespace capacity::billing {
namespace {

constexpr std::size_t kLongestReason = 1000;
// So that a mistyped year cannot make everything free.
constexpr Seconds kLongestOutage = 31 * kDay;

std::string own_name() {
  const auto* entry = getpwuid(getuid());
  return entry != nullptr ? entry->pw_name : std::to_string(getuid());
}

// A mistyped name would refund nobody.
Result<> check_outages_pool(Site& site, const Credit& outage) {
  if (outage.pool.empty() || find_pool(site.config, outage.pool) != nullptr) return {};
  // The days before it also show the partitions that stood empty throughout.
  const auto& zone = site.zone;
  const Interval days{
      zone.start_of(zone.day_of(std::min(outage.when.from, site.now)) - std::chrono::days{7}),
      zone.start_of(zone.day_of(outage.when.to) + std::chrono::days{1})};
  std::set<std::string> pools;
  Site scratch(site.options, site.now);
  const auto billed = scratch.load().and_then([&] {
    return make_bill(
        scratch, {.period = days, .needs = {.partition = "--pool"}},
        {[&](const Charge& charge) { pools.insert(scratch.names[charge.line.pool]); }});
  });
  if (!billed) return tl::unexpected(billed.error());
  if (pools.contains(outage.pool)) return {};
  return fail(
      "no job was billed in '{}' during that time or the week before{}", one_line(outage.pool, 40),
      pools.empty() ? ""
                    : "; --pool can be " + one_line(join({pools.begin(), pools.end()}, ", "), 400));
}

// An outage takes time off jobs whose charge may have been refunded as an amount already.
Result<> check_earlier_amounts(const Site& site, const Archive& archive, const Credit& outage) {
  const auto credits = archive.credits();
  if (!credits) return tl::unexpected(credits.error());
  for (const auto& credit : *credits) {
    if (!credit.amount || credit.when.to <= outage.when.from) continue;
    Site scratch(site.options, site.now);
    const auto story =
        scratch.load().and_then([&] { return JobStory::find(scratch, credit.job, std::nullopt); });
    if (!story) continue;  // Slurm has purged it
    Wide left = 0;
    Wide excused = 0;
    for (const auto& [line, amounts, when, seconds, node] : story->charges) {
      left += amounts.cost;
      const auto overlap = when.within(outage.when);
      if (!is_charged(line.kind) || overlap.empty()) continue;
      if (!outage.pool.empty() && outage.pool != scratch.names[line.pool]) continue;
      excused += amounts.cost / when.length().count() * overlap.length().count();
    }
    if (excused == 0 || to_cents(left - excused) >= Money{}) continue;
    return fail(
        "job {} would get back {} more than it was charged; first lower or remove its amount in "
        "{}/credits.json",
        format_job(credit.job), format_money(to_cents(excused - left), site.config.currency),
        site.config.billing.directory);
  }
  return {};
}

Result<> aim_at_outage(Site& site, const Archive& archive, const Selection& selection,
                       Credit& credit) {
  if (!selection.period || site.options.from.empty() || site.options.to.empty()) {
    return fail("an outage needs --from and --to");
  }
  if (selection.period->length() > kLongestOutage) {
    return fail("an outage may last {}; check --from and --to, or credit it in parts",
                format_duration(kLongestOutage));
  }
  credit.when = *selection.period;
  credit.pool = site.options.pool;
  if (const auto partition = find_partition(site.config, credit.pool)) {
    return fail("{} is a partition of the pool {}; name the pool", credit.pool,
                partition->pool->name);
  }
  return check_outages_pool(site, credit).and_then([&] {
    return check_earlier_amounts(site, archive, credit);
  });
}

// Time on which sacct and the broker's books disagree has no charge to refund, and is written off.
Result<> aim_at_mismatch(Site& site, JobRef job, Interval period, Credit& credit) {
  if (!site.options.amount.empty()) return fail("--amount goes with --job alone, with no period");
  const auto basis =
      make_bill(site, {.period = period, .job = job, .writing_off = true}, {[](const Charge&) {}});
  if (!basis) return tl::unexpected(basis.error());
  if (site.problems.has_errors()) return fail("nothing was recorded, because of the errors above");
  if (basis->mismatches.empty()) {
    return fail(
        "job {} has nothing to write off in that time; to refund it, leave out --from and --to",
        format_job(job));
  }
  credit.job = job;
  credit.when = kNoTime;
  for (const auto& mismatch : basis->mismatches) credit.when = credit.when.with(mismatch.when);
  return {};
}

Result<> aim_at_job(Site& site, JobRef job, Credit& credit) {
  const auto story = JobStory::find(site, job, std::nullopt);
  if (!story) return tl::unexpected(story.error());
  if (site.problems.has_errors()) return fail("nothing was recorded, because of the errors above");
  if (!std::ranges::all_of(story->attempts, [](const auto& one) { return one.run.dated; })) {
    return fail("a credit needs the job's Start; add it to sacct's -o");
  }
  Totals total;
  const Charge* last_run = nullptr;
  credit.job = job;
  credit.when = kNoTime;
  for (const auto& charge : story->charges) {
    total.add(charge.line, charge.amounts);
    if (!is_charged(charge.line.kind)) continue;
    credit.when = credit.when.with(charge.when);
    if (charge.line.cause != Cause::kKept) last_run = &charge;
  }
  if (last_run == nullptr || (total.credits != 0 && to_cents(total.cost) <= Money{})) {
    return fail("job {} has no charge left to refund", format_job(job));
  }
  // After part of it was refunded, taking the time off as well would pay that part twice.
  if (site.options.amount.empty() && total.credits == 0) return {};
  const auto amount =
      site.options.amount.empty() ? to_cents(total.cost) : parse_money(site.options.amount);
  if (!amount) return fail("--amount: {}", amount.error());
  if (*amount < to_cents(kCent) || *amount > to_cents(total.cost)) {
    return fail("--amount must be at least 0.01 and at most the job's charge, {}",
                format_money(to_cents(total.cost), site.config.currency));
  }
  credit.job = last_run->line.job;
  credit.when = {last_run->when.to - 1s, last_run->when.to};
  credit.amount = *amount;
  return {};
}

// Says where a credit for a closed month will show, or refuses one that never would.
Result<std::string> where_it_shows(const Site& site, const Archive& archive, const Credit& credit) {
  const auto closed = archive.closed_months();
  if (!closed) return tl::unexpected(closed.error());
  std::string note;
  for (const auto month : *closed) {
    if (site.zone.span_of(month).within(credit.when).empty()) continue;
    const auto age = (closed->back() - month).count() + 1;
    if (age > site.config.billing.correction_months) {
      return fail(
          "{} is closed and no longer checked for changes; set billing.correction_months "
          "to at least {} first",
          format_month(month), age);
    }
    note = fmt::format("{} is closed, so it shows as a correction in {}.\n", format_month(month),
                       format_month(closed->back() + std::chrono::months{1}));
  }
  return note;
}

Result<> check_closable(const Site& site, const Archive& archive, Month month) {
  const auto closed = archive.closed_months();
  if (!closed) return tl::unexpected(closed.error());
  if (contains(*closed, month)) return fail("{} is closed already", format_month(month));
  if (!closed->empty() && month != closed->back() + std::chrono::months{1}) {
    return fail("months are closed in order, and the next is {}",
                format_month(closed->back() + std::chrono::months{1}));
  }
  if (!std::ranges::all_of(*closed, [&](Month one) { return archive.may_read(one); })) {
    return fail("you may not read the months closed so far; close it as the user who closed them");
  }
  if (site.now < site.zone.span_of(month).to)
    return fail("{} is not over yet", format_month(month));
  if (site.config.billing.time_zone.empty()) {
    return fail("a closed month needs fixed ends; set time_zone under [billing] in capacity.toml");
  }
  return {};
}

}  // namespace

Result<> record_credit(Site& site, const Selection& selection, std::ostream& out) {
  const auto& options = site.options;
  const Archive archive(site.config.billing.directory);
  if (options.list) {
    return archive.credits().map([&](const std::vector<Credit>& credits) {
      for (const auto& credit : credits) out << describe(credit, site) << '\n';
    });
  }
  Credit credit{
      .reason = std::string(trim(options.reason)), .recorded = site.now, .recorded_by = own_name()};
  if (credit.reason.empty() || credit.reason.size() > kLongestReason) {
    return fail("a credit needs a --reason, of at most {} bytes", kLongestReason);
  }
  if (selection.job ? options.outage : !options.outage && !selection.period) {
    return fail("a credit is either for --job N, or for --outage with --from and --to");
  }
  const auto lock = archive.lock();
  if (!lock) return tl::unexpected(lock.error());
  const auto& [period, job] = selection;
  auto aimed = !job     ? aim_at_outage(site, archive, selection, credit)
               : period ? aim_at_mismatch(site, *job, *period, credit)
                        : aim_at_job(site, *job, credit);
  if (!aimed) return aimed;
  const auto note = where_it_shows(site, archive, credit);
  if (!note) return tl::unexpected(note.error());
  return archive.add(credit).map([&] {
    out << "Credited " << describe(credit, site) << '\n' << *note;
  });
}

Result<> close_month(Site& site, Month month, std::ostream& out) {
  const Archive archive(site.config.billing.directory);
  const auto lock = archive.lock();
  if (!lock) return tl::unexpected(lock.error());
  if (auto closable = check_closable(site, archive, month); !closable) return closable;

  const Request request{
      .period = site.zone.span_of(month), .daily = true, .needs = {.account = "closing a month"}};
  Report report(site, request, {Dimension::kAccount}, Format::kTable);
  LineSums lines;
  const auto basis = make_bill(site, request, {[&](const Charge& charge) {
                                 lines[charge.line] += charge.amounts;
                                 report.add(charge);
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
  // The first month fixes the order of all later ones, and a mistyped one is empty.
  if (lines.empty() && archive.closed_months().value_or(std::vector<Month>()).empty()) {
    return fail("{} was not closed: it has no charges, and the first month to close must have some",
                format_month(month));
  }
  const Closing closing{month,         site.zone.name(),   site.config.currency,
                        basis->priced, basis->with_clouds, site.now,
                        own_name()};
  report.basis = *basis;
  report.basis.closings = {closing};
  return archive.write(closing, lines, site.names).map([&] { write_table(out, report); });
}

}  // namespace capacity::billing
