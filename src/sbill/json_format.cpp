#include <ostream>

#include "base/json.h"
#include "sbill/report.h"

namespace capacity::billing {
namespace {

// To six decimals.
Json json_number(Wide amount, Wide unit) { return Json::parse(format_ratio(amount, unit, 6)); }

Json totals_json(const Totals& totals, bool priced) {
  const auto money = [&](Wide cost) { return priced ? json_number(cost, kCurrencyUnit) : Json(); };
  Json json{{"gpu_seconds", to_seconds(totals.charged_time())},
            {"cost", money(totals.cost)},
            {"service_unit_hours", json_number(totals.service_units, kHour)},
            {"credits", money(totals.credits)},
            {"corrections", money(totals.corrections)}};
  for (const auto kind : kTimeKinds) json[column_of(kind)] = to_seconds(totals.time_of(kind));
  if (totals.fees != 0) json["fees"] = money(totals.fees);
  return json;
}

Json clouds_json(const Report& report) {
  auto clouds = Json::array();
  auto items = Json::array();
  for (const auto& [cloud, item, sum] : cloud_items(report)) {
    Json json{{"gpu_seconds", to_seconds(sum.gpu_time)},
              {"paid", json_number(sum.paid, kCurrencyUnit)},
              {"charged", json_number(sum.cost, kCurrencyUnit)},
              {"difference", json_number(sum.cost - sum.paid, kCurrencyUnit)}};
    if (item.empty()) {
      json["cloud"] = cloud;
      json["items"] = std::exchange(items, Json::array());
      clouds.push_back(std::move(json));
    } else {
      json["time"] = item;
      items.push_back(std::move(json));
    }
  }
  return clouds;
}

Json summary_json(const Report& report) {
  const auto& site = report.site;
  const auto period = report.request.period.value_or(kAllTime);
  auto closed = Json::array();
  for (const auto& closing : report.basis.closings) closed.push_back(format_month(closing.month));
  return {{"version", 1},
          {"from", period.from == kAllTime.from ? Json() : Json(format_time(period.from))},
          {"to", period.to == kAllTime.to ? Json() : Json(format_time(period.to))},
          {"time_zone", site.zone.name()},
          {"currency", report.basis.priced ? Json(site.config.currency) : Json()},
          {"closed_months", closed},
          {"complete", !site.problems.has_errors()},
          {"warnings", site.problems.warnings()},
          {"errors", site.problems.errors()},
          {"total", totals_json(report.total, report.basis.priced)},
          {"clouds", report.basis.with_clouds ? clouds_json(report) : Json()}};
}

}  // namespace

void write_json(std::ostream& out, const Report& report) {
  // The rows are written one at a time, since there can be millions.
  auto summary = dump_json(summary_json(report), 2);
  out << summary.erase(summary.rfind("\n}")) << ",\n  \"rows\": [";
  const char* separator = "\n    ";
  for (const auto* row : report.groups.sorted(report.site.names)) {
    auto json = totals_json(row->second, report.basis.priced);
    for (const auto by : report.groups.by()) {
      json[std::string(name_of(by))] = label_of(row->first, by, report.site.names);
    }
    out << std::exchange(separator, ",\n    ") << dump_json(json);
  }
  out << "\n  ]\n}\n";
}

}  // namespace capacity::billing
