#include "sbill/report.h"

#include <algorithm>
#include <map>

#include "capacity/text.h"

namespace capacity::billing {
namespace {

// A job's row also says whose it is, since ids repeat across clusters and years.
std::vector<Dimension> with_owner(std::vector<Dimension> by) {
  if (!contains(by, Dimension::kJob)) return by;
  for (const auto owner : {Dimension::kCluster, Dimension::kAccount, Dimension::kUser}) {
    if (!contains(by, owner)) by.push_back(owner);
  }
  return by;
}

std::string period_title(const Request& request, const Zone& zone) {
  if (!request.period) return request.job ? "job " + format_job(*request.job) : "all of the input";
  const auto [from, to] = *request.period;
  const auto month = month_of(zone.day_of(from));
  const auto moment = [&](Time time) {
    return zone.start_of(zone.day_of(time)) == time ? format_day(zone.day_of(time))
                                                    : zone.format(time);
  };
  if (*request.period == zone.span_of(month)) return format_month(month);
  if (from == kAllTime.from) return "the time before " + moment(to);
  return moment(from) + (to == kAllTime.to ? " onward" : " up to " + moment(to));
}

struct NumberColumn {
  std::string title;
  std::function<Wide(const Totals&)> value;
  bool is_money = false;
  bool always = false;
};

std::vector<NumberColumn> number_columns(const Report& report) {
  std::vector<NumberColumn> columns{{"GPU-hours", &Totals::charged_time, false, true}};
  for (const auto kind : kTimeKinds) {
    if (!is_charged(kind)) continue;
    columns.push_back({describe(kind, Cause::kNone, report.total.is_sampled()),
                       [kind](const Totals& t) { return t.time_of(kind); }});
  }
  columns.push_back({"SU-hours", &Totals::service_units});
  columns.push_back({"fees", &Totals::fees, true});
  columns.push_back({"credits", &Totals::credits, true});
  columns.push_back({"corrections", &Totals::corrections, true});
  if (report.basis.priced) columns.push_back({"cost", &Totals::cost, true, true});
  return columns;
}

}  // namespace

Report::Report(const Site& of, Request what, std::vector<Dimension> by, Format as)
    : site(of),
      request(std::move(what)),
      format(as),
      groups(with_owner(std::move(by))),
      days({Dimension::kDay, Dimension::kAccount}),
      waste(with_owner({Dimension::kJob})) {
  const auto& period = request.period;
  if (period && *period == site.zone.span_of(month_of(site.zone.day_of(period->from))) &&
      !request.job && request.only.users.empty() && request.only.clusters.empty()) {
    statements.emplace(std::vector{Dimension::kAccount});
  }
}

void Report::add(const Charge& charge) {
  const auto& line = charge.line;
  const auto& amounts = charge.amounts;
  total.add(line, amounts);
  if (statements) statements->add(line, amounts);
  if (line.cloud != Name{}) {
    clouds[{.cloud = line.cloud, .kind = line.kind, .cause = line.cause}] += amounts;
  }
  if (format != Format::kFocus) {
    groups.add(line, amounts);
  } else if (is_charged(line.kind) || amounts.cost != 0 ||
             (line.is_refunded() && !line.is_correction() && amounts.quantity != 0)) {
    auto item = line;
    item.submit = {};
    item.department = {};
    if (!contains(groups.by(), Dimension::kJob)) item.job = {};
    items[item] += amounts;
  }
  if (format != Format::kHtml) return;
  days.add(line, amounts);
  itemization.add(line, amounts);
  const bool wasted =
      line.kind == Kind::kIdle || line.kind == Kind::kHeld || line.kind == Kind::kJobError;
  if (wasted && line.job) waste.add(line, amounts);
}

std::string Report::title() const {
  auto text = fmt::format("{} ({})", period_title(request, site.zone), site.zone.name());
  if (request.only.any()) text = fmt::format("{}, {}", request.only.describe(), text);
  for (const auto& closing : basis.closings) {
    const bool only = request.period == site.zone.span_of(closing.month);
    text += fmt::format("{} closed on {} by {}", only ? "," : "; " + format_month(closing.month),
                        format_day(site.zone.day_of(closing.closed)), one_line(closing.closed_by));
    if (closing.revision > 1) text += fmt::format(" (revision {})", closing.revision);
  }
  return text;
}

std::string Report::money(Wide cost) const {
  return format_money(to_cents(cost), site.config.currency);
}

Totals Report::billed() const {
  // A month of version 1 keeps the total that it was closed with.
  if (!statements || (!basis.closings.empty() && !basis.closings.front().has_statements()))
    return total;
  auto sum = total;
  sum.cost = 0;
  for (const auto* row : statements->sorted(site.names))
    sum.cost += to_cost(to_cents(row->second.cost));
  return sum;
}

std::vector<CloudItem> cloud_items(const Report& report, bool sampled) {
  std::map<std::string, std::map<std::pair<Kind, Cause>, Amounts>> sorted;
  for (const auto& [line, amounts] : report.clouds) {
    sorted[report.site.names[line.cloud]][{line.kind, line.cause}] = amounts;
  }
  std::vector<CloudItem> items;
  for (const auto& [cloud, kinds] : sorted) {
    Amounts sum;
    for (const auto& [kind, amounts] : kinds) {
      items.push_back({cloud, describe(kind.first, kind.second, sampled), amounts});
      sum += amounts;
    }
    items.push_back({cloud, "", sum});
  }
  return items;
}

Sheet group_sheet(const Report& report, std::size_t most_rows) {
  const auto& names = report.site.names;
  const auto rows = report.groups.sorted(names);
  auto by = report.groups.by();
  const auto in_first_cluster = [&](const auto* row) {
    return row->first.cluster == rows.front()->first.cluster;
  };
  if (by.front() != Dimension::kCluster && std::ranges::all_of(rows, in_first_cluster)) {
    std::erase(by, Dimension::kCluster);
  }
  auto columns = number_columns(report);
  std::erase_if(columns, [&](const NumberColumn& column) {
    return !column.always && std::ranges::all_of(rows, [&](const auto* row) {
      return column.value(row->second) == 0;
    });
  });

  Sheet sheet{.labels = by.size()};
  for (const auto dimension : by) sheet.header.emplace_back(name_of(dimension));
  for (const auto& column : columns) sheet.header.push_back(column.title);
  const auto add_row = [&](std::vector<std::string> cells, const Totals& totals) {
    cells.resize(by.size());
    for (const auto& column : columns) {
      const auto value = column.value(totals);
      cells.push_back(column.is_money ? report.money(value) : format_hours(value));
    }
    sheet.rows.push_back(std::move(cells));
  };
  for (std::size_t i = 0; i < std::min(rows.size(), most_rows); ++i) {
    std::vector<std::string> labels;
    for (const auto dimension : by) {
      const auto label = one_line(label_of(rows[i]->first, dimension, names), 100);
      labels.push_back(label.empty() ? "(none)" : label);
    }
    add_row(std::move(labels), rows[i]->second);
  }
  if (rows.size() > most_rows) {
    sheet.rows.push_back({fmt::format("and {} more", rows.size() - most_rows)});
    sheet.rows.back().resize(sheet.header.size());
  }
  add_row({"Total"}, report.billed());
  return sheet;
}

Sheet cloud_sheet(const Report& report) {
  Sheet sheet{2, {"cloud", "time", "GPU-hours", "paid", "charged", "difference"}};
  for (const auto& [cloud, item, sum] : cloud_items(report, report.total.is_sampled())) {
    sheet.rows.push_back({cloud, item.empty() ? "Total" : item, format_hours(sum.gpu_time),
                          report.money(sum.paid), report.money(sum.cost),
                          report.money(sum.cost - sum.paid)});
  }
  return sheet;
}

std::string format_hours(Wide time) { return format_ratio(time, kHour, 2); }

std::string column_of(Kind kind) {
  std::string name(name_of(kind));
  std::ranges::replace(name, ' ', '_');
  return name + "_gpu_seconds";
}

}  // namespace capacity::billing
