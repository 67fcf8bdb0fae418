#include <ostream>

#include "capacity/text.h"
#include "sbill/report.h"

namespace capacity::billing {

void write_csv_row(std::ostream& out, const std::vector<std::string>& cells) {
  out << join(cells, ",") << '\n';
}

std::string csv_text(std::string_view text) {
  std::string cell;
  const auto first = trim(text).substr(0, 1);
  if (first.find_first_of("=+-@") == 0 || text.find_first_of("\t\r") == 0) cell = "'";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  // Some spreadsheets also divide cells at semicolons and tabs.
  return text.find_first_of(",\"\n\r;\t") == std::string_view::npos ? cell : '"' + cell + '"';
}

void write_csv(std::ostream& out, const Report& report) {
  const auto& names = report.site.names;
  std::vector<std::string> cells;
  for (const auto dimension : report.groups.by()) cells.emplace_back(name_of(dimension));
  cells.insert(cells.end(), {"gpu_seconds", "cost", "currency"});
  for (const auto kind : kTimeKinds) cells.push_back(column_of(kind));
  cells.insert(cells.end(), {"service_unit_hours", "credits", "corrections"});
  write_csv_row(out, cells);

  const bool priced = report.basis.priced;
  const auto cents = [&](Wide cost) { return priced ? format_ratio(cost, kCurrencyUnit, 2) : ""; };
  for (const auto* row : report.groups.sorted(names)) {
    const auto& [line, totals] = *row;
    cells.clear();
    for (const auto by : report.groups.by()) cells.push_back(csv_text(label_of(line, by, names)));
    cells.insert(cells.end(), {std::to_string(to_seconds(totals.charged_time())),
                               cents(totals.cost), priced ? report.site.config.currency : ""});
    for (const auto kind : kTimeKinds)
      cells.push_back(std::to_string(to_seconds(totals.time_of(kind))));
    cells.insert(cells.end(), {format_ratio(totals.service_units, kHour, 4), cents(totals.credits),
                               cents(totals.corrections)});
    write_csv_row(out, cells);
  }
}

void write_cloud_csv(std::ostream& out, const Report& report) {
  write_csv_row(out, {"cloud", "time", "gpu_seconds", "paid", "charged", "difference", "currency"});
  for (const auto& [cloud, item, sum] : cloud_items(report)) {
    if (item.empty()) continue;
    write_csv_row(
        out, {csv_text(cloud), item, std::to_string(to_seconds(sum.gpu_time)),
              format_ratio(sum.paid, kCurrencyUnit, 2), format_ratio(sum.cost, kCurrencyUnit, 2),
              format_ratio(sum.cost - sum.paid, kCurrencyUnit, 2), report.site.config.currency});
  }
}

}  // namespace capacity::billing
