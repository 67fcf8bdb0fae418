#include <algorithm>
#include <ostream>
#include <set>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "sbill/commands.h"
#include "sbill/input.h"
#include "sbill/job_story.h"
#include "sbill/kept_rows.h"
#include "sbill/report.h"

// `sbill credit`, `sbill charge` and `sbill prepay`
namespace capacity::billing {
namespace {

// So that a mistyped year cannot make everything free.
constexpr Seconds kLongestOutage = 31 * kDay;

constexpr std::chrono::months kFurthestAhead{12};

// A mistyped name would refund nobody.
Result<> check_outages_place(Site& site, const Credit& outage) {
  const bool checks_pool = !outage.pool.empty() && find_pool(site.config, outage.pool) == nullptr;
  if (!checks_pool && outage.cluster.empty()) return {};
  // The days before it also show the partitions that stood empty throughout.
  const auto& zone = site.zone;
  const Interval days{
      zone.start_of(zone.day_of(std::min(outage.when.from, site.now)) - std::chrono::days{7}),
      zone.start_of(zone.day_of(outage.when.to) + std::chrono::days{1})};
  std::set<std::string> pools;
  std::set<std::string> clusters;
  Site scratch(site.options, site.now);
  const auto billed = scratch.load().and_then([&] {
    return make_bill(scratch,
                     {.period = days,
                      .needs = {.partition = checks_pool ? "--pool" : "",
                                .cluster = outage.cluster.empty() ? "" : "--cluster"}},
                     {[&](const Charge& charge) {
                       if (!charge.line.job) return;
                       pools.insert(scratch.names[charge.line.pool]);
                       clusters.insert(scratch.names[charge.line.cluster]);
                     }});
  });
  if (!billed) return tl::unexpected(billed.error());
  const auto check = [](const char* option, const std::string& name,
                        const std::set<std::string>& seen) -> Result<> {
    if (name.empty() || seen.contains(name)) return {};
    return fail("no job was billed in '{}' during that time or the week before{}",
                one_line(name, 40),
                seen.empty() ? ""
                             : fmt::format("; {} can be {}", option,
                                           one_line(join({seen.begin(), seen.end()}, ", "), 400)));
  };
  return check("--cluster", outage.cluster, clusters).and_then([&] {
    return check("--pool", checks_pool ? outage.pool : "", pools);
  });
}

// An outage takes time off jobs whose charge may have been refunded as an amount already.
Result<> check_earlier_amounts(const Site& site, const Archive& archive, const Credit& outage) {
  const auto credits = archive.credits();
  if (!credits) return tl::unexpected(credits.error());
  for (const auto& credit : *credits) {
    if (!credit.amount || credit.withdrawn || credit.when.to <= outage.when.from) continue;
    Site scratch(site.options, site.now);
    const auto story = scratch.load().and_then([&] {
      return JobStory::find(scratch, credit.job, std::nullopt,
                            Narrowing::from("", "", credit.cluster));
    });
    if (!story) continue;  // Slurm has purged it
    Wide left = 0;
    Wide excused = 0;
    for (const auto& charge : story->charges) {
      const auto& [line, amounts, when] = std::tie(charge.line, charge.amounts, charge.when);
      left += amounts.cost;
      const auto overlap = when.within(outage.when);
      if (!is_charged(line.kind) || overlap.empty()) continue;
      if (!outage.concerns(line, scratch.names)) continue;
      excused += amounts.cost / when.length().count() * overlap.length().count();
    }
    if (excused == 0 || to_cents(left - excused) >= Money{}) continue;
    return fail(
        "job {} would get back {} more than it was charged; first withdraw its amount, with `sbill "
        "credit --withdraw {}`",
        format_job(credit.job), format_money(to_cents(excused - left), site.config.currency),
        credit.number);
  }
  return {};
}

Result<> aim_at_outage(Site& site, const Archive& archive, Interval period, Credit& credit) {
  if (period.length() > kLongestOutage) {
    return fail("an outage may last {}; check --from and --to, or credit it in parts",
                format_duration(kLongestOutage));
  }
  credit.when = period;
  credit.pool = site.options.pool;
  if (const auto partition = find_partition(site.config, credit.pool)) {
    return fail("{} is a partition of the pool {}; name the pool", credit.pool,
                partition->pool->name);
  }
  return check_outages_place(site, credit).and_then([&] {
    return check_earlier_amounts(site, archive, credit);
  });
}

// Time on which sacct and the broker's books disagree has no charge to refund, and is written off.
Result<> aim_at_mismatch(Site& site, JobRef job, Interval period, Credit& credit) {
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
  credit.cluster = basis->cluster;
  credit.when = kNoTime;
  for (const auto& mismatch : basis->mismatches) credit.when = credit.when.with(mismatch.when);
  return {};
}

// An id can be on several clusters, and comes round again on each.
Result<> check_it_is_one_job(const Site& site, const JobStory& story, Credit& credit) {
  for (const auto& [name, what] :
       {std::pair(&SacctRow::cluster, "cluster"), std::pair(&SacctRow::user, "user")}) {
    std::set<std::string> seen;
    for (const auto& attempt : story.attempts) seen.insert(site.names[attempt.run.*name]);
    seen.erase("");
    if (seen.size() > 1) {
      return fail("there is a job {0} for each of the {1}s {2}; name one with --{1}",
                  format_job(story.job), what, one_line(join({seen.begin(), seen.end()}, ", ")));
    }
    if (name == &SacctRow::cluster && !seen.empty()) credit.cluster = *seen.begin();
  }
  return {};
}

Result<> aim_at_job(Site& site, JobRef job, std::optional<Money> asked, Credit& credit,
                    std::vector<SacctRow>& rows) {
  // An amount for a whole array is booked on one task, so all its tasks are weighed together.
  const auto story =
      JobStory::find(site, {.id = job.id, .form = JobRef::Form::kPlain}, std::nullopt,
                     Narrowing::from("", site.options.user, credit.cluster));
  if (!story) return tl::unexpected(story.error());
  if (site.problems.has_errors()) return fail("nothing was recorded, because of the errors above");
  if (!std::ranges::all_of(story->attempts, [](const auto& one) { return one.run.dated; })) {
    return fail("a credit needs the job's Start; add it to sacct's -o");
  }
  if (auto one = check_it_is_one_job(site, *story, credit); !one) return one;
  rows = story->rows;
  Totals own;
  Totals family;
  auto weighed = kNoTime;
  const Charge* last_run = nullptr;
  credit.job = job;
  credit.when = kNoTime;
  for (const auto& charge : story->charges) {
    family.add(charge.line, charge.amounts);
    if (is_charged(charge.line.kind)) weighed = weighed.with(charge.when);
    if (!job.covers(charge.line.job)) continue;
    own.add(charge.line, charge.amounts);
    if (!is_charged(charge.line.kind)) continue;
    credit.when = credit.when.with(charge.when);
    if (charge.line.cause != Cause::kKept) last_run = &charge;
  }
  const auto left = to_cents(std::min(own.cost, family.cost));
  if (last_run == nullptr || (family.credits != 0 && left <= Money{})) {
    return fail("job {} has no charge left to refund", format_job(job));
  }
  if (std::ranges::any_of(story->attempts, [&](const auto& one) {
        return job.covers(one.run.job) && one.run.state == RowState::kRunning;
      })) {
    site.problems.warn("warnings",
                       fmt::format("job {} is still running, and this covers only its time so far",
                                   format_job(job)));
  }
  // After part of it was refunded, taking the time off as well would pay that part twice.
  if (!asked && own.credits == 0 && own.cost <= family.cost) return {};
  if (asked > left) {
    return fail("--amount must be at most the job's charge, {}",
                format_money(left, site.config.currency));
  }
  credit.job = last_run->line.job;
  credit.when = {last_run->when.to - 1s, last_run->when.to};
  credit.amount = asked.value_or(left);
  credit.weighed = weighed;
  return {};
}

// Says where a credit for a closed month will show, or refuses one that never would.
Result<std::string> where_it_shows(const Site& site, const Archive& archive, const Credit& credit) {
  const auto closed = archive.closed_months();
  if (!closed) return tl::unexpected(closed.error());
  if (!closed->empty() && credit.when.to <= site.zone.span_of(closed->front()).from) {
    return fail(
        "the books begin with {}, so no statement would show this; use `sbill credit --account`",
        format_month(closed->front()));
  }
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

// An amount for an account goes on the next statement, unless its month is named.
Result<> aim_at_account(Site& site, const Archive& archive, const Selection& selection,
                        Credit& credit) {
  const auto closed = archive.closed_months();
  if (!closed) return tl::unexpected(closed.error());
  if (!site.accounts) return tl::unexpected(site.accounts.error());
  credit.account = lower(trim(site.options.account));
  credit.amount = selection.amount;
  if (const auto& file = site.config.billing.accounts;
      !file.empty() && !site.accounts->contains(credit.account))
    return fail("account '{}' is not in {}; correct its name, or add it there",
                one_line(credit.account, 64), file);

  const auto first_open =
      closed->empty() ? site.this_month() : closed->back() + std::chrono::months{1};
  const auto month = selection.month.value_or(first_open);
  if (!closed->empty() && month < first_open) {
    return fail(
        "the books are closed up to {}; leave out --month, and it goes on the statement for {}",
        format_month(closed->back()), format_month(first_open));
  }
  if (month > site.this_month() + kFurthestAhead)
    return fail("--month may be at most {} months ahead", kFurthestAhead.count());
  const auto span = site.zone.span_of(month);
  const auto time = std::clamp(site.now, span.from, span.to - 1s);
  credit.when = {time, time + 1s};
  return {};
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

// The closed months that a credit touches keep its job's rows, so that no later bill needs the
// file.
Result<> keep_rows_for(Site& site, const Archive& archive, const Credit& credit,
                       std::vector<SacctRow> rows) {
  const auto closed = archive.closed_months();
  if (!closed) return tl::unexpected(closed.error());
  for (const auto month : *closed) {
    if (site.zone.span_of(month).within(credit.when).empty()) continue;
    const auto closing = archive.closing(month);
    if (!closing) return tl::unexpected(closing.error());
    if (!credit.job && closing->version == 1 && rows.empty()) rows = rows_around(site, credit.when);
    if (auto added = add_kept_rows(site, archive, month, rows); !added) return added;
  }
  return {};
}

Result<> withdraw_credit(Site& site, const Archive& archive, std::vector<Credit> credits,
                         int number, std::ostream& out) {
  const auto credit = std::ranges::find(credits, number, &Credit::number);
  if (credit == credits.end())
    return fail("there is no credit {}; `sbill credit --list` shows their numbers", number);
  if (credit->withdrawn) return fail("it is withdrawn already: {}", describe(*credit, site));
  const auto closed = archive.closed_months();
  if (!closed) return tl::unexpected(closed.error());
  credit->withdrawn = Undoing{std::string(trim(site.options.reason)), site.now, own_name()};
  return archive.put(*credit).map([&] {
    out << "Withdrew " << describe(*credit, site) << '\n';
    if (closed->empty() || credit->when.from >= site.zone.span_of(closed->back()).to) return;
    out << fmt::format("Its month is closed, so this shows in {}.\n",
                       format_month(closed->back() + std::chrono::months{1}));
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
  if (selection.withdraw)
    return withdraw_credit(site, archive, std::move(*credits), *selection.withdraw, out);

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
  auto aimed = !options.account.empty() ? aim_at_account(site, archive, selection, credit)
               : !job   ? aim_at_outage(site, archive, period.value_or(kAllTime), credit)
               : period ? aim_at_mismatch(site, *job, *period, credit)
                        : aim_at_job(site, *job, selection.amount, credit, rows);
  if (!aimed) return aimed;
  const auto note = where_it_shows(site, archive, credit);
  if (!note) return tl::unexpected(note.error());
  return keep_rows_for(site, archive, credit, std::move(rows))
      .and_then([&] { return archive.put(credit); })
      .map([&] {
        // In the order of Credit::Effect.
        constexpr std::array<std::string_view, 3> kDone{"Credited ", "Charged ", "Prepaid "};
        out << kDone.at(static_cast<std::size_t>(credit.effect)) << describe(credit, site) << '\n'
            << *note;
      });
}

}  // namespace capacity::billing
