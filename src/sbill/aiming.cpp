#include "sbill/aiming.h"

#include <algorithm>
#include <map>
#include <set>

#include "capacity/pool.h"
#include "capacity/text.h"
#include "sbill/job_story.h"
#include "sbill/report.h"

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

// The times of each job that has had the id. Slurm dates a requeued run's submission at the end of
// the run before, so one that is submitted long after that is another job's.
std::vector<Interval> lives_in(const JobStory& story) {
  std::multimap<Time, Time> ends;  // by submission
  for (const auto& attempt : story.attempts) ends.emplace(attempt.run.submit, attempt.run.held.to);
  std::vector<Interval> lives;
  for (const auto& [submit, end] : ends) {
    if (lives.empty() || submit > lives.back().to + kDay) lives.push_back({submit, end});
    lives.back().to = std::max(lives.back().to, end);
  }
  return lives;
}

// Of the jobs that have had the id, this leaves those that ran in `month`.
Result<> narrow_to_month(const Site& site, Month month, JobStory& story) {
  const auto& options = site.options;
  for (const auto life : lives_in(story)) {
    if (!life.within(site.zone.span_of(month)).empty()) continue;
    const auto is_its = [&](Time submit) { return submit >= life.from && submit <= life.to; };
    std::erase_if(story.attempts, [&](const auto& one) { return is_its(one.run.submit); });
    std::erase_if(story.charges, [&](const Charge& one) { return is_its(one.line.submit); });
  }
  if (!story.attempts.empty()) return {};
  const auto only = Narrowing::from("", options.user, options.cluster);
  return fail("no job {}{} ran in {}; check --month", format_job(story.job),
              only.any() ? " of " + only.describe() : "", format_month(month));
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
  const auto lives = lives_in(story);
  if (lives.size() <= 1) return {};
  std::vector<std::string> days;
  days.reserve(lives.size());
  for (const auto life : lives) days.push_back(format_day(site.zone.day_of(life.from)));
  return fail(
      "there are several jobs {}, submitted on {}; name a month in which only one ran with "
      "--month, or use `sbill credit --account`",
      format_job(story.job), one_line(join(days, ", ")));
}

}  // namespace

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

Result<> aim_at_job(Site& site, JobRef job, const Selection& selection, Credit& credit,
                    std::vector<SacctRow>& rows) {
  const auto asked = selection.amount;
  // An amount for a whole array is booked on one task, so all its tasks are weighed together.
  auto story = JobStory::find(site, {.id = job.id, .form = JobRef::Form::kPlain}, std::nullopt,
                              Narrowing::from("", site.options.user, credit.cluster));
  if (!story) return tl::unexpected(story.error());
  if (site.problems.has_errors()) return fail("nothing was recorded, because of the errors above");
  if (!std::ranges::all_of(story->attempts, [](const auto& one) { return one.run.dated; })) {
    return fail("a credit needs the job's Start; add it to sacct's -o");
  }
  if (selection.month) {
    if (auto some = narrow_to_month(site, *selection.month, *story); !some) return some;
  }
  if (std::ranges::none_of(story->attempts,
                           [&](const auto& one) { return job.covers(one.run.job); })) {
    return fail("there is no job {}; `sbill --job {}` shows the parts that it has", format_job(job),
                job.id);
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
    // The refund must still hold if an outage is withdrawn.
    if (charge.line.cause == Cause::kOutage) credit.when = credit.when.with(charge.when);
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

Result<> aim_at_account(Site& site, const std::vector<Month>& closed, const Selection& selection,
                        Credit& credit) {
  if (!site.accounts) return tl::unexpected(site.accounts.error());
  credit.account = lower(trim(site.options.account));
  credit.amount = selection.amount;
  if (const auto& file = site.config.billing.accounts;
      !file.empty() && !site.accounts->contains(credit.account))
    return fail("account '{}' is not in {}; correct its name, or add it there",
                one_line(credit.account, 64), file);

  const auto first_open =
      closed.empty() ? site.this_month() : closed.back() + std::chrono::months{1};
  const auto month = selection.month.value_or(first_open);
  if (!closed.empty() && month < first_open) {
    return fail(
        "the books are closed up to {}; leave out --month, and it goes on the statement for {}",
        format_month(closed.back()), format_month(first_open));
  }
  if (month > site.this_month() + kFurthestAhead)
    return fail("--month may be at most {} months ahead", kFurthestAhead.count());
  const auto span = site.zone.span_of(month);
  const auto time = std::clamp(site.now, span.from, span.to - 1s);
  credit.when = {time, time + 1s};
  return {};
}

}  // namespace capacity::billing
