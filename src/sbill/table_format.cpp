#include <algorithm>
#include <cctype>
#include <limits>
#include <ostream>

#include "capacity/text.h"
#include "sbill/report.h"

namespace capacity::billing {
namespace {

void write_free_time(std::ostream& out, const Report& report) {
  std::vector<std::string> parts;
  for (const auto kind : kTimeKinds) {
    const auto time = report.total.time_of(kind);
    if (is_charged(kind) || time == 0) continue;
    parts.push_back(fmt::format("{} {}", name_of(kind), format_hours(time)));
  }
  if (!parts.empty()) out << "GPU-hours not charged: " << join(parts, ", ") << ".\n";
}

void write_rounding(std::ostream& out, const Report& report) {
  Money sum;
  for (const auto* row : report.groups.sorted(report.site.names)) sum += to_cents(row->second.cost);
  if (sum == to_cents(report.billed().cost)) return;
  out << "The rows are rounded to cents, and add up to " << report.money(to_cost(sum)) << ".\n";
}

}  // namespace

void write_sheet(std::ostream& out, const Sheet& sheet) {
  auto header = sheet.header;
  std::vector<std::size_t> widths;
  for (auto& title : header) {
    for (char& c : title) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    widths.push_back(title.size());
  }
  for (const auto& row : sheet.rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  const auto write_row = [&](const std::vector<std::string>& row) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += i < sheet.labels ? fmt::format("{:<{}}  ", row[i], widths[i])
                               : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    out << line.erase(line.find_last_not_of(' ') + 1) << '\n';
  };
  write_row(header);
  for (const auto& row : sheet.rows) write_row(row);
}

void write_table(std::ostream& out, const Report& report) {
  out << "Bill for " << report.title() << "\n\n";
  write_sheet(out, group_sheet(report, std::numeric_limits<std::size_t>::max()));
  out << '\n';
  write_rounding(out, report);
  if (report.total.is_sampled() && report.total.time_of(Kind::kUnknown) != 0)
    out << kUnknownMeans << '\n';
  write_free_time(out, report);
  if (!report.basis.priced) out << "No rates are set, so this shows GPU time alone.\n";
  if (!report.basis.with_clouds) return;
  for (const auto& [cloud, item, sum] : cloud_items(report)) {
    if (!item.empty()) continue;
    out << fmt::format("Paid to {}: {}, against {} charged; --paid itemises the difference.\n",
                       cloud, report.money(sum.paid), report.money(sum.cost));
  }
}

}  // namespace capacity::billing
