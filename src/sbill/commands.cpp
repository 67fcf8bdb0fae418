#include "sbill/commands.h"

#include <limits>
#include <ostream>

#include "capacity/text.h"
#include "sbill/input.h"
#include "sbill/job_story.h"
#include "sbill/reconcile.h"
#include "sbill/report.h"

namespace capacity::billing {
namespace {

constexpr std::size_t kLongestReason = 1000;
constexpr std::array<std::string_view, 5> kFormatNames{"table", "csv", "json", "focus", "html"};

template <class Enum, class Words>
Result<Enum> choose(std::string_view option, std::string_view text, const Words& words) {
  const auto* found = std::ranges::find(words, lower(trim(text)));
  if (found != words.end()) return static_cast<Enum>(found - words.begin());
  return fail("{} '{}' is not known; use one of {}", option, one_line(text, 40),
              join({words.begin(), words.end()}, ", "));
}

Result<std::optional<Interval>> read_period(const Site& site) {
  const auto& options = site.options;
  if (!options.month.empty()) {
    return site.read_month(options.month).map([&](Month month) {
      return std::optional(site.zone.span_of(month));
    });
  }
  if (options.from.empty() && options.to.empty()) return std::nullopt;
  const auto from = options.from.empty() ? kAllTime.from : parse_moment(options.from, site.zone);
  if (!from) return fail("--from: {}", from.error());
  const auto to = options.to.empty() ? kAllTime.to : parse_moment(options.to, site.zone);
  if (!to) return fail("--to: {}", to.error());
  if (*to <= *from) return fail("--to must be after --from, and is itself not included");
  return Interval{*from, *to};
}

struct Plan {
  Selection selection;
  Format format = Format::kTable;
  std::vector<Dimension> by;
};

Result<Money> read_amount(const Options& options) {
  const auto amount = parse_money(options.amount);
  if (!amount) return fail("--amount: {}", amount.error());
  if (*amount < to_cents(kCent)) return fail("--amount must be at least 0.01");
  // A balance is kept in whole cents.
  if (!options.account.empty() && *amount != to_cents(to_cost(*amount)))
    return fail("--amount for an account must be in whole cents");
  return *amount;
}

// Checks the options of the commands that change the books.
Result<> read_entry(const Options& options, Selection& selection) {
  const auto command = options.command;
  const bool is_entry = command == Options::Command::kCredit ||
                        command == Options::Command::kCharge ||
                        command == Options::Command::kPrepay;
  if (options.list || (!is_entry && command != Options::Command::kReopen)) return {};
  if (const auto reason = trim(options.reason); reason.empty() || reason.size() > kLongestReason)
    return fail("the record needs a --reason, of at most {} bytes", kLongestReason);
  if (!is_entry) return selection.month ? Result<>() : fail("name the month to reopen");
  if (!options.amount.empty()) {
    const auto amount = read_amount(options);
    if (!amount) return tl::unexpected(amount.error());
    selection.amount = *amount;
  }
  if (!options.withdraw.empty()) {
    const auto number = parse_count(trim(options.withdraw));
    if (!number || *number > std::numeric_limits<int>::max())
      return fail("--withdraw takes the number that `sbill credit --list` shows");
    selection.withdraw = static_cast<int>(*number);
    return {};
  }
  if (!options.account.empty()) {
    if (trim(options.account).empty() || options.account.find(',') != std::string::npos)
      return fail("--account must name one account");
    return selection.amount ? Result<>() : fail("an account's entry needs an --amount");
  }
  if (command != Options::Command::kCredit) return fail("name the --account");
  if (selection.month && !selection.job)
    return fail("--month goes with --account or --job; an outage needs --from and --to");
  if (selection.job ? options.outage : !options.outage && !selection.period) {
    return fail(
        "a credit is either for --job N, for --account NAME, or for --outage with --from and --to");
  }
  if (selection.amount && selection.period && !selection.month)
    return fail("--amount goes with --job alone, with no period");
  if (!selection.job && (options.from.empty() || options.to.empty()))
    return fail("an outage needs --from and --to");
  return {};
}

Result<Plan> read_plan(const Site& site) {
  const auto& options = site.options;
  const auto period = read_period(site);
  if (!period) return tl::unexpected(period.error());
  const auto format = choose<Format>("--format", options.format, kFormatNames);
  if (!format) return tl::unexpected(format.error());
  Plan plan{{*period, parse_job(trim(options.job))}, *format};
  if (!options.job.empty() && !plan.selection.job) {
    return fail("--job '{}' is not a job id like 42, 42_3 or 42+1", one_line(options.job, 40));
  }
  if (*period && !options.month.empty())
    plan.selection.month = month_of(site.zone.day_of((*period)->from));
  const bool needs_month = options.command == Options::Command::kClose ||
                           options.command == Options::Command::kStatements;
  if (needs_month && !plan.selection.month) return fail("name the month, like 2027-01 or last");
  if (auto entry = read_entry(options, plan.selection); !entry)
    return tl::unexpected(entry.error());
  for (const auto word : split(options.by, ',')) {
    const auto dimension = choose<Dimension>("--by", word, kDimensionNames);
    if (!dimension) return tl::unexpected(dimension.error());
    if (!contains(plan.by, *dimension)) plan.by.push_back(*dimension);
  }
  if (plan.by.empty()) plan.by = {plan.selection.job ? Dimension::kJob : Dimension::kAccount};
  if (contains(plan.by, Dimension::kDepartment) && !site.accounts)
    return tl::unexpected(site.accounts.error());
  if (options.paid && plan.selection.job)
    return fail("--paid is for whole clouds; leave out --job");
  if (options.paid && plan.format == Format::kFocus) {
    return fail("FOCUS holds charges alone; use --paid with another format");
  }
  return plan;
}

Request request_for(const Site& site, const Plan& plan) {
  const auto& options = site.options;
  Request request{.period = plan.selection.period,
                  .job = plan.selection.job,
                  .only = Narrowing::from(options.account, options.user, options.cluster)};
  if (!request.period && !request.job && site.options.inputs.empty()) {
    request.period = site.zone.span_of(site.this_month());
  }
  auto& needs = request.needs;
  if (plan.format == Format::kFocus || plan.format == Format::kHtml) {
    needs.account = needs.dates = "--format " + lower(site.options.format);
  }
  if (contains(plan.by, Dimension::kAccount)) needs.account = kBillByAccount;
  if (contains(plan.by, Dimension::kUser)) needs.user = "--by user";
  if (contains(plan.by, Dimension::kPool)) needs.partition = "--by pool";
  if (contains(plan.by, Dimension::kDay)) needs.dates = "--by day";
  if (contains(plan.by, Dimension::kMonth)) needs.dates = "--by month";
  if (contains(plan.by, Dimension::kQos)) needs.qos = "--by qos";
  if (contains(plan.by, Dimension::kDepartment)) {
    needs.account = "--by department";
    request.departments = Request::DepartmentsWanted::kYes;
  }
  if (!options.account.empty()) needs.account = "--account";
  if (!options.user.empty()) needs.user = "--user";
  if (!options.cluster.empty()) needs.cluster = "--cluster";
  request.daily = !needs.dates.empty();
  return request;
}

void warn_of_waste(Site& site, const Totals& total) {
  for (const auto& [kind, what] :
       {std::pair(Kind::kIdle, "GPUs that stood idle"),
        std::pair(Kind::kJobError, "jobs that ended in their own error")}) {
    const auto time = total.time_of(kind);
    if (to_seconds(time) <= 0) continue;
    site.problems.warn(
        "warnings",
        fmt::format("{} are charged for {}; --by job shows which",
                    shows_as_hours(time) ? format_hours(time) + " GPU-hours"
                                         : fmt::format("{} GPU-seconds", to_seconds(time)),
                    what));
  }
}

Result<> write_report(Site& site, const Plan& plan, std::ostream& out) {
  auto request = request_for(site, plan);
  const auto job = request.job;
  if (job && plan.format == Format::kTable && site.options.by.empty()) {
    return JobStory::find(site, *job, request.period, request.only).map([&](const JobStory& story) {
      story.write(out, site);
    });
  }
  Report report(site, std::move(request), plan.by, plan.format);
  bool any_line = false;
  auto basis = make_bill(site, report.request, {[&](const Charge& charge) {
                           any_line = true;
                           report.add(charge);
                         }});
  if (!basis) return tl::unexpected(basis.error());
  report.basis = std::move(*basis);
  warn_of_waste(site, report.total);
  if (const auto& only = report.request.only; only.any()) {
    if (!any_line) site.problems.warn("warnings", "nothing in this bill is of " + only.describe());
    // What the site paid is not for the account's eyes.
    report.basis.with_clouds = report.basis.with_clouds && site.options.paid;
  }
  if (site.options.paid && !report.basis.with_clouds) {
    if (!uses_broker(site)) return fail("--paid needs the broker's books, and this bill uses none");
    if (site.problems.has_errors())
      return fail("--paid cannot be shown, because of the errors above");
    return fail("--paid needs the whole of the broker's books, which only Slurm's admins may see");
  }
  if (plan.format == Format::kFocus && !report.basis.priced) {
    return fail("FOCUS rows need a cost; add a [[billing.rate]] to capacity.toml");
  }
  const bool paid = site.options.paid;
  switch (plan.format) {
    case Format::kTable:
      paid ? write_sheet(out, cloud_sheet(report)) : write_table(out, report);
      break;
    case Format::kCsv: paid ? write_cloud_csv(out, report) : write_csv(out, report); break;
    case Format::kJson: write_json(out, report); break;
    case Format::kFocus: write_focus(out, report); break;
    case Format::kHtml: write_html(out, report); break;
  }
  return {};
}

Result<> run_command(Site& site, const Plan& plan, std::ostream& out) {
  const auto month = plan.selection.month.value_or(site.this_month());
  switch (site.options.command) {
    case Options::Command::kCredit:
    case Options::Command::kCharge:
    case Options::Command::kPrepay:
      return site.options.list ? list_credits(site, out) : record_credit(site, plan.selection, out);
    case Options::Command::kClose: return close_month(site, month, out);
    case Options::Command::kReopen:
      return site.options.list ? list_reopenings(site, out) : reopen_month(site, month, out);
    case Options::Command::kStatements: return write_statements(site, month, out);
    case Options::Command::kReconcile:
      return reconcile_invoices(site, plan.selection.period, plan.format, out);
    case Options::Command::kReport: break;
  }
  return write_report(site, plan, out);
}

}  // namespace

int run_sbill(const Options& options, Time now, std::ostream& out, std::ostream& errors) {
  Site site(options, now);
  const auto plan = site.load().and_then([&] { return read_plan(site); });
  if (!plan) {
    errors << "sbill: error: " << plan.error() << '\n';
    return kExitUsage;
  }
  auto done = run_command(site, *plan, out);
  if (!out.flush()) done = fail("cannot write the output");
  for (const auto& line : site.problems.warnings()) errors << "sbill: warning: " << line << '\n';
  for (const auto& line : site.problems.errors()) errors << "sbill: error: " << line << '\n';
  if (!done) errors << "sbill: error: " << one_line(done.error(), 1000) << '\n';
  return done && !site.problems.has_errors() ? 0 : kExitIncomplete;
}

}  // namespace capacity::billing
