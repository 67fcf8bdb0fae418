#include <algorithm>
#include <ostream>

#include "base/html.h"
#include "capacity/text.h"
#include "sbill/html_parts.h"
#include "sbill/report.h"
#include "sbill/statement.h"

namespace capacity::billing {
namespace {

constexpr std::size_t kMostIdleJobs = 5;

// It names no paper size, so that it fits whichever the printer has.
constexpr std::string_view kStatementStyle = R"(<style>
@page{margin:14mm 16mm}
body{font:9.5pt/1.35 system-ui,sans-serif;color:#1d232b;background:#fff;max-width:178mm;
margin:32px auto;padding:0 16px;overflow-wrap:break-word}
header,.parties,.pair{display:flex;justify-content:space-between;gap:10mm}
header{border-bottom:2px solid #1d232b;padding-bottom:8px}
header>*,.parties>*{min-width:0}.pair>*{flex:1 1 0;min-width:0}
h1{font-size:17pt;margin:0;white-space:nowrap;flex:none}header p{margin:0;text-align:right}
h2{font-size:11pt;margin:18px 0 4px;break-after:avoid}p{margin:4px 0}
.draft{border:2px solid #b3261e;color:#b3261e;padding:5px 10px;margin:10px 0 0}
.parties{margin-top:12px}.parties p{margin:0}
dl{display:grid;grid-template-columns:auto auto;gap:0 14px;margin:0;align-content:start;flex:none}
dt,th,.note{color:#55606e}dd{margin:0;text-align:right}
table{border-collapse:collapse;width:100%}tr,.pair,.whole{break-inside:avoid}
th,td{padding:3px 10px 3px 0;border-bottom:1px solid #d5dae1;text-align:left;vertical-align:top}
td:not(.n){max-width:80mm}th:last-child,td:last-child{padding-right:0}
th{font-weight:500;border-color:#1d232b}th::first-letter{text-transform:uppercase}
.n{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}
.total{font-weight:700}.total td{border-color:#1d232b}
.sums{width:84mm;max-width:100%;margin:12px 0 0 auto}
.note{font-size:8pt;margin-top:18px;break-before:avoid}
@media screen{.sheet{overflow-x:auto}}
@media screen and (max-width:560px){header,.parties,.pair{flex-direction:column;gap:8px}
header p{text-align:left}}
@media print{body{margin:0;padding:0;max-width:none}}
</style>
)";

// The number is of our own making, so it needs no escaping.
constexpr std::string_view kPageFoot =
    R"(<style>@page{{@bottom-right{{font:8pt system-ui,sans-serif;
content:"{}, page " counter(page) " of " counter(pages)}}}}</style>
)";

class StatementPage {
 public:
  StatementPage(std::ostream& out, const Issue& issue, const StatementHead& head,
                const Names& names)
      : out_(out),
        issue_(issue),
        closing_(issue.closing),
        head_(head),
        month_(issue.month_of(head)),
        names_(names) {}

  void write() {
    write_heading();
    write_lines();
    out_ << "<div class=pair>";
    write_cost_codes();
    write_balance();
    out_ << "</div>\n";
    write_users();
    write_savings();
    out_
        << "<p class=note>"
        << escape_html(fmt::format(
               "Amounts are in {}, and days are those of {}. Waiting and the site's own faults are "
               "not charged. sbill --job ID shows how a job was priced.",
               closing_.currency, closing_.time_zone))
        << "</p>\n</html>\n";
  }

 private:
  std::string money(Money amount) const {
    return with_separators(format_money(amount, closing_.currency));
  }
  Money due() const { return month_.total() - head_.balance.drawn; }

  // The first line is bold.
  void write_address(std::vector<std::string> lines) {
    std::erase(lines, "");
    for (auto& line : lines) line = escape_html(line);
    if (!lines.empty()) lines.front() = fmt::format("<b>{}</b>", lines.front());
    out_ << "<p>" << join(lines, "<br>") << "</p>";
  }

  void write_heading() {
    const auto period = fmt::format("{} {}", name_of_month(closing_.month),
                                    static_cast<int>(closing_.month.year()));
    const auto account = head_.account.empty() ? "(none)" : head_.account;
    out_ << kPageStart << kStatementStyle << fmt::format(kPageFoot, issue_.number_of(head_))
         << "<title>"
         << escape_html(
                fmt::format("Statement {} for {}, {}", issue_.number_of(head_), account, period))
         << "</title>\n<header><h1>" << (issue_.is_draft ? "Draft statement" : "Statement")
         << "</h1>";
    auto issuer = closing_.issuer_address;
    issuer.insert(issuer.begin(), closing_.issuer.empty() ? "Slurm" : closing_.issuer);
    write_address(std::move(issuer));
    out_ << "</header>\n";
    if (issue_.is_draft)
      out_ << "<p class=draft><b>DRAFT.</b> The month is not closed, so these amounts can "
              "change.</p>\n";

    const auto& details = head_.details;
    out_ << "<div class=parties>";
    write_address({details.name, details.contact,
                   details.department == account ? "" : details.department, "Account " + account,
                   details.customer_class.empty() ? "" : "Class " + details.customer_class});
    out_ << "<dl>";
    for (const auto& [term, value] :
         {std::pair("Number", issue_.number_of(head_)), std::pair("Date", format_day(issue_.date)),
          std::pair("Period", period)}) {
      out_ << "<dt>" << term << "</dt><dd>" << escape_html(value) << "</dd>";
    }
    out_ << "<dt>Due</dt><dd><b>" << escape_html(money(due())) << "</b></dd></dl></div>\n";
    if (closing_.revision > 1) {
      out_ << "<p>The month was reopened. This replaces any earlier statement for " << period
           << ".</p>\n";
    }
  }

  void write_section(std::string_view heading, const Sheet& sheet, std::size_t totals = 0) {
    out_ << "<h2>" << heading << "</h2>\n";
    write_html_table(out_, sheet, totals);
  }

  void write_lines() {
    const auto usage = month_.items.usage(names_);
    const auto adjustments = month_.items.adjustments(names_, false);
    Sheet sums{1};
    const auto add = [&](const char* label, Money amount) {
      sums.rows.push_back({label, format_money(amount, closing_.currency)});
    };
    if (usage.sheet.rows.empty()) {
      out_ << "<h2>Usage</h2>\n<p>Nothing was used in this month.</p>\n";
    } else {
      write_section("Usage", usage.sheet);
    }
    const auto rounding = month_.total() - usage.sum - adjustments.sum;
    if (!adjustments.sheet.rows.empty() || rounding != Money{}) add("Usage", usage.sum);
    if (!adjustments.sheet.rows.empty()) {
      write_section("Credits, charges and corrections", adjustments.sheet);
      add("Credits, charges and corrections", adjustments.sum);
    }
    if (rounding != Money{}) add("Rounding", rounding);
    add("Total", month_.total());
    if (head_.balance.shows()) {
      add(head_.balance.drawn < Money{} ? "Back to the prepaid balance"
                                        : "From the prepaid balance",
          Money{} - head_.balance.drawn);
      add("Due", due());
    }
    out_ << "<div class='sums whole'>";
    write_html_table(out_, sums, 1);
    out_ << "</div>\n";
  }

  void write_cost_codes() {
    if (head_.details.cost_codes.empty()) return;
    Sheet sheet{1, {"cost code", "share", "amount", "due"}};
    for (const auto& split : splits_of(issue_, head_)) {
      sheet.rows.push_back(
          {split.code, split.percent + "%", format_cents(split.amount), format_cents(split.due)});
      if (!head_.balance.shows()) sheet.rows.back().pop_back();
    }
    if (!head_.balance.shows()) sheet.header.pop_back();
    out_ << "<div>";
    write_section("Cost codes", sheet);
    out_ << "</div>";
  }

  void write_balance() {
    const auto& balance = head_.balance;
    if (!balance.shows()) return;
    Sheet sheet{1, {}, {{"At the start of the month", format_cents(balance.opening)}}};
    if (balance.paid_in != Money{})
      sheet.rows.push_back({"Paid in: " + balance.reasons, format_cents(balance.paid_in)});
    sheet.rows.push_back(
        {balance.drawn < Money{} ? "Given back by this statement" : "Used for this statement",
         format_cents(Money{} - balance.drawn)});
    sheet.rows.push_back({"Carried over", format_cents(balance.closing())});
    out_ << "<div>";
    write_section("Prepaid balance", sheet, 1);
    out_ << "</div>";
  }

  void write_users() {
    Sheet sheet{1, {"user", "GPU-hours", "amount"}};
    for (const auto& [user, totals] : month_.users) {
      if (totals.cost == 0 && totals.charged_time() == 0) continue;
      sheet.rows.push_back(
          {names_[user], format_hours(totals.charged_time()), format_cents(to_cents(totals.cost))});
    }
    std::ranges::sort(sheet.rows);
    if (sheet.rows.size() > 1)
      write_section("By user, with the credits and corrections for their jobs", sheet);
  }

  void write_savings() {
    if (!month_.had_gpus) return;
    const auto describe_part = [&](const Amounts& part) {
      return fmt::format("{} GPU-hours, {}", with_separators(format_hours(part.gpu_time)),
                         money(to_cents(part.cost)));
    };
    const auto part_of = [&](Kind kind) {
      const auto found = month_.avoidable.find(kind);
      return found == month_.avoidable.end() || !shows_as_hours(found->second.gpu_time)
                 ? ""
                 : describe_part(found->second);
    };
    std::vector<std::string> lines;
    if (const auto idle = part_of(Kind::kIdle); !idle.empty()) {
      lines.push_back(fmt::format("GPUs stood idle in running jobs: {}.{}", idle, idlest_jobs()));
    } else {
      lines.emplace_back(month_.totals.is_sampled()
                             ? "No GPU was seen to stand idle."
                             : "GPU use was not sampled, so idle time is not known.");
    }
    if (const auto held = part_of(Kind::kHeld); !held.empty())
      lines.push_back(
          fmt::format("GPUs were kept from others, beyond those that jobs asked for: {}.", held));
    if (const auto failed = part_of(Kind::kJobError); !failed.empty())
      lines.push_back(fmt::format("Jobs ended in an error of their own: {}.", failed));
    out_ << "<div class=whole><h2>What you could save</h2>\n";
    for (const auto& line : lines) out_ << "<p>" << escape_html(line) << "</p>\n";
    out_ << "</div>\n";
  }

  std::string idlest_jobs() const {
    std::vector<std::pair<std::pair<JobRef, Name>, Amounts>> jobs(month_.idle_jobs.begin(),
                                                                  month_.idle_jobs.end());
    std::ranges::stable_sort(jobs, std::greater(), [](const auto& job) { return job.second.cost; });
    std::vector<std::string> parts;
    for (const auto& [job, idle] : jobs) {
      if (parts.size() == kMostIdleJobs || to_cents(idle.cost) == Money{}) break;
      const auto owner = job.second == Name{} ? "" : " of " + names_[job.second];
      parts.push_back(
          fmt::format("job {}{} ({})", format_job(job.first), owner, money(to_cents(idle.cost))));
    }
    return parts.empty() ? "" : fmt::format(" The most was in {}.", join(parts, ", "));
  }

  std::ostream& out_;
  const Issue& issue_;
  const Closing& closing_;
  const StatementHead& head_;
  const AccountMonth& month_;
  const Names& names_;
};

}  // namespace

void write_statement(std::ostream& out, const Issue& issue, const StatementHead& head,
                     const Names& names) {
  StatementPage(out, issue, head, names).write();
}

}  // namespace capacity::billing
