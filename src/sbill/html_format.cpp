#include <algorithm>
#include <map>
#include <ostream>

#include "base/html.h"
#include "sbill/charts.h"
#include "sbill/html_parts.h"
#include "sbill/report.h"

namespace capacity::billing {
namespace {

constexpr std::size_t kMostTableRows = 2000;
constexpr std::size_t kMostWasters = 8;
constexpr std::chrono::days kMostDayColumns{93};
// The last is for all other accounts together.
constexpr std::array<std::string_view, 8> kAccountColours{
    "#3b6fb6", "#e8963a", "#4aa57f", "#c65a7c", "#8468b8", "#5bb8d4", "#b5a032", "#aab2bd"};
// In the order of Kind.
constexpr std::array<std::string_view, 8> kKindColours{"#4aa57f", "#e8963a", "#a9bdd6", "#cf4f4f",
                                                       "#8468b8", "#dde1e6", "#343b45", "#8a929c"};

constexpr std::string_view kReportStyle = R"(<style>
body{font:14px/1.45 system-ui,sans-serif;color:#1d232b;background:#fff;max-width:1040px;
margin:24px auto;padding:0 20px;print-color-adjust:exact}
h1{font-size:22px;margin:0}h2{font-size:16px;margin:24px 0 4px}
.cards{display:flex;flex-wrap:wrap;gap:12px}
.cards p{flex:1 0 130px;margin:0;padding:10px 14px;background:#f3f5f8;border-radius:6px;color:#55606e}
.cards b{display:block;font-size:21px;color:#1d232b}
.legend{margin:0 0 6px;color:#55606e}.legend span{margin-right:14px;display:inline-block}
.legend i{display:inline-block;width:10px;height:10px;margin-right:5px}
svg{width:100%}svg path{stroke:#e1e5ea}
svg text{font-size:12px;fill:#55606e;text-anchor:middle}svg .y{text-anchor:end}
.rows{display:grid;grid-template-columns:minmax(0,22%) 1fr max-content;gap:3px 12px;align-items:center}
.rows span{overflow:hidden;text-overflow:ellipsis;white-space:nowrap}
.rows div{display:flex;height:15px}.rows b{font-weight:400;text-align:right}
.sheet{overflow-x:auto}table{border-collapse:collapse;width:100%}
th,td{padding:3px 8px;border-bottom:1px solid #e1e5ea;text-align:left}
th::first-letter{text-transform:uppercase}.n{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}
.total{font-weight:600}.errors{background:#fdeaea;padding:10px 14px;border-radius:6px}
</style>
)";

double as_double(Wide amount, Wide unit) {
  return static_cast<double>(amount) / static_cast<double>(unit);
}

// Money where there are rates, else GPU-hours.
double worth(const Report& report, const Totals& totals) {
  return report.basis.priced ? as_double(totals.cost, kCurrencyUnit)
                             : as_double(totals.charged_time(), kHour);
}

std::string hours_text(double hours) { return with_separators(fmt::format("{:.2f} h", hours)); }

struct AccountSum {
  std::string name;
  Totals totals;
};

void add_totals(Totals& sum, const Totals& more) {
  for (std::size_t i = 0; i < sum.gpu_time.size(); ++i) sum.gpu_time.at(i) += more.gpu_time.at(i);
  sum.cost += more.cost;
}

std::string account_label(const Report& report, const Line& line) {
  return line.account == Name{} ? "(none)" : report.site.names[line.account];
}

// The largest first. Beyond one for each colour, the last stands for all the others.
std::vector<AccountSum> largest_accounts(const Report& report) {
  std::map<std::string, Totals> sums;
  for (const auto* row : report.days.sorted(report.site.names)) {
    add_totals(sums[account_label(report, row->first)], row->second);
  }
  std::vector<AccountSum> accounts;
  accounts.reserve(sums.size());
  for (const auto& [name, totals] : sums) accounts.push_back({name, totals});
  std::ranges::stable_sort(accounts, std::greater(),
                           [&](const AccountSum& one) { return worth(report, one.totals); });
  for (; accounts.size() > kAccountColours.size(); accounts.pop_back()) {
    auto& others = accounts[kAccountColours.size() - 1];
    others.name = "all others";
    add_totals(others.totals, accounts.back().totals);
  }
  return accounts;
}

Chart cost_chart(const Report& report, const std::vector<AccountSum>& accounts) {
  Chart chart{.format = hours_text};
  if (report.basis.priced) {
    chart.format = [&](double amount) {
      return with_separators(
          report.money(static_cast<Wide>(amount * static_cast<double>(kCurrencyUnit))));
    };
  }
  for (const auto& account : accounts) {
    chart.series.push_back({account.name, kAccountColours.at(chart.series.size())});
  }
  auto rows = report.days.sorted(report.site.names);
  std::erase_if(rows, [&](const auto* row) { return worth(report, row->second) == 0; });
  if (rows.empty()) return chart;
  const auto last = rows.back()->first.day;
  const bool by_month = last - rows.front()->first.day > kMostDayColumns;
  auto row = rows.begin();
  for (auto day = rows.front()->first.day; day <= last; ++day) {
    const auto label = by_month ? format_month(month_of(day)) : format_day(day);
    if (chart.bars.empty() || chart.bars.back().label != label) {
      chart.bars.push_back({label, std::vector<double>(accounts.size())});
    }
    for (; row != rows.end() && (*row)->first.day == day; ++row) {
      const auto own = std::ranges::find(accounts.begin(), accounts.end() - 1,
                                         account_label(report, (*row)->first), &AccountSum::name);
      chart.bars.back().values.at(own - accounts.begin()) += worth(report, (*row)->second);
    }
  }
  return chart;
}

Chart time_chart(const Report& report) {
  Chart chart{.format = hours_text};
  for (const auto kind : kTimeKinds) {
    chart.series.push_back({describe(kind, Cause::kNone, report.total.is_sampled()),
                            kKindColours.at(chart.series.size())});
  }
  return chart;
}

Bar time_bar(std::string label, const Totals& totals, bool charged) {
  Bar bar{.label = std::move(label)};
  Wide sum = 0;
  for (const auto kind : kTimeKinds) {
    const auto time =
        kind != Kind::kWaiting && is_charged(kind) == charged ? totals.time_of(kind) : 0;
    bar.values.push_back(as_double(time, kHour));
    sum += time;
  }
  bar.note = with_separators(format_hours(sum)) + " h";
  return bar;
}

Chart use_chart(const Report& report, const std::vector<AccountSum>& accounts) {
  auto chart = time_chart(report);
  for (const auto& account : accounts)
    chart.bars.push_back(time_bar(account.name, account.totals, true));
  chart.bars.push_back(time_bar("the site (not charged)", report.total, false));
  return chart;
}

Chart waste_chart(const Report& report) {
  const auto& names = report.site.names;
  auto rows = report.waste.sorted(names);
  std::erase_if(rows, [](const auto* row) { return !shows_as_hours(row->second.charged_time()); });
  std::ranges::stable_sort(rows, std::greater(),
                           [](const auto* row) { return row->second.charged_time(); });
  rows.resize(std::min(rows.size(), kMostWasters));
  auto chart = time_chart(report);
  for (const auto* row : rows) {
    const auto& [line, totals] = *row;
    const auto owner = line.user == Name{} ? "" : names[line.user] + ", ";
    auto& bar = chart.bars.emplace_back(
        time_bar(fmt::format("{} ({}{})", format_job(line.job), owner, account_label(report, line)),
                 totals, true));
    if (report.basis.priced) bar.note += ", " + with_separators(report.money(totals.cost));
  }
  return chart;
}

void write_cards(std::ostream& out, const Report& report) {
  const auto card = [&](std::string_view label, const std::string& value) {
    out << "<p>" << label << "<b>" << escape_html(with_separators(value)) << "</b></p>";
  };
  const auto total = report.billed();
  out << "<div class=cards>";
  if (report.basis.priced) card("Charged", report.money(total.cost));
  card("GPU-hours charged", format_hours(total.charged_time()));
  card("Idle, held or failed",
       format_hours(total.time_of(Kind::kIdle) + total.time_of(Kind::kHeld) +
                    total.time_of(Kind::kJobError)) +
           " h");
  card("Waiting, for free", format_hours(total.time_of(Kind::kWaiting)) + " h");
  Wide paid = 0;
  for (const auto& item : report.clouds) paid += item.second.paid;
  if (report.basis.with_clouds) card("Paid to clouds", report.money(paid));
  out << "</div>\n";
}

void write_items(std::ostream& out, const Report& report, std::string_view heading, Sheet sheet) {
  if (sheet.rows.empty()) return;
  if (sheet.rows.size() > kMostTableRows) {
    sheet.rows[kMostTableRows] = {fmt::format("and {} more", sheet.rows.size() - kMostTableRows)};
    sheet.rows.resize(kMostTableRows + 1);
    sheet.rows.back().resize(sheet.header.size());
  }
  sheet.header.back() += fmt::format(" ({})", report.site.config.currency);
  out << "<h2>" << heading << "</h2>\n";
  write_html_table(out, sheet);
}

void write_list(std::ostream& out, const std::vector<std::string>& lines) {
  out << "<ul>\n";
  for (const auto& line : lines) out << "<li>" << escape_html(line) << "</li>\n";
  out << "</ul>\n";
}

}  // namespace

void write_html(std::ostream& out, const Report& report) {
  const auto& problems = report.site.problems;
  const auto& site = report.site;
  const auto& issuer = site.config.billing.issuer;
  out << kPageStart << kReportStyle
      << fmt::format("<title>{0}</title>\n<h1>{0}</h1>\n",
                     escape_html("Bill for " + report.title()))
      << fmt::format("<p class=legend>Made on {}{}</p>\n", format_day(site.zone.day_of(site.now)),
                     issuer.empty() ? "" : " by " + escape_html(issuer));
  if (problems.has_errors()) {
    out << "<p class=errors>This bill is incomplete."
        << (report.request.only.any() ? "" : " The errors are listed at the end.") << "</p>\n";
  }
  write_cards(out, report);
  const auto accounts = largest_accounts(report);
  out << "<h2>" << (report.basis.priced ? "Cost" : "GPU-hours") << " by day and account</h2>\n"
      << draw_columns(cost_chart(report, accounts)) << "<h2>What the GPU time went on</h2>\n"
      << draw_rows(use_chart(report, accounts));
  if (report.total.is_sampled() && report.total.time_of(Kind::kUnknown) != 0) {
    out << "<p class=legend>" << kUnknownMeans << "</p>\n";
  }
  out << "<h2>The jobs that waste most</h2>\n";
  const auto waste = waste_chart(report);
  out << (waste.bars.empty() ? "<p>No job is known to have wasted time.</p>\n" : draw_rows(waste));
  out << "<h2>By " << name_of(report.groups.by().front()) << "</h2>\n";
  write_html_table(out, group_sheet(report, kMostTableRows));
  if (report.basis.priced) {
    write_items(out, report, "What was charged for", report.itemization.usage(site.names).sheet);
    write_items(out, report, "Credits, charges and corrections",
                report.itemization.adjustments(site.names, true).sheet);
  }
  if (report.basis.with_clouds) {
    out << "<h2>Paid against charged</h2>\n<p>What was paid is estimated from the configured "
           "prices.</p>\n";
    write_html_table(out, cloud_sheet(report));
  }
  for (const auto& [heading, lines] :
       {std::pair("Errors", problems.errors()), std::pair("Warnings", problems.warnings())}) {
    // They can be about anybody's jobs, and a narrowed page may be sent to its account.
    if (lines.empty() || report.request.only.any()) continue;
    out << "<h2>" << heading << "</h2>\n";
    write_list(out, lines);
  }
  out << "</html>\n";
}

}  // namespace capacity::billing
