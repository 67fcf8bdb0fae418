#include <algorithm>
#include <ostream>

#include "capacity/text.h"
#include "sbill/report.h"

// FinOps FOCUS 1.2: the site is the provider, and each Slurm account is a billing account.
namespace capacity::billing {
namespace {

// Enough for unit price x quantity to give the cost, as FOCUS demands.
constexpr int kFocusDecimals = 10;
constexpr std::array<const char*, 3> kFocusUnits{"GPU-Hours", "Machine-Hours",
                                                 "Service Unit-Hours"};

using FocusRow = std::vector<std::pair<const char*, std::string>>;

const char* category_of(Kind kind) {
  return kind == Kind::kCredit ? "Credit" : kind == Kind::kRounding ? "Adjustment" : "Usage";
}

FocusRow focus_row(const Report& report, const Line& line, const Amounts& amounts) {
  const auto& site = report.site;
  const auto& zone = site.zone;
  const auto text = [&](Name name) { return csv_text(site.names[name]); };
  const auto billed = zone.span_of(month_of(line.day));
  const auto charged =
      line.is_correction()
          ? zone.span_of(month_of(line.corrects))
          : Interval{zone.start_of(line.day), zone.start_of(line.day + std::chrono::days{1})}
                .within(report.request.period.value_or(kAllTime));
  const auto cost = format_ratio(amounts.cost, kCurrencyUnit, kFocusDecimals);
  const auto account = line.account == Name{} ? "unassigned" : text(line.account);
  const auto issuer =
      csv_text(site.config.billing.issuer.empty() ? "Slurm" : site.config.billing.issuer);
  const auto usage = [&](const std::string& value) { return is_charged(line.kind) ? value : ""; };
  const auto quantity = usage(format_ratio(amounts.quantity, kHour, kFocusDecimals));
  const auto unit = usage(kFocusUnits.at(static_cast<std::size_t>(line.unit)));
  const auto price = format_exact(line.rate);
  auto sku = site.names[line.pool];
  sku += (sku.empty() || line.product == Name{} ? "" : "/") + site.names[line.product];
  if (sku.empty()) sku = "gpu";
  return {{"BilledCost", cost},
          {"BillingAccountId", account},
          {"BillingAccountName", account},
          {"BillingCurrency", site.config.currency},
          {"BillingPeriodEnd", format_time(billed.to)},
          {"BillingPeriodStart", format_time(billed.from)},
          {"ChargeCategory", category_of(line.kind)},
          {"ChargeClass", line.is_correction() ? "Correction" : ""},
          {"ChargeDescription", csv_text(sku + ": " + describe(line.kind, line.cause))},
          {"ChargeFrequency", is_charged(line.kind) ? "Usage-Based" : "One-Time"},
          {"ChargePeriodEnd", format_time(charged.to)},
          {"ChargePeriodStart", format_time(charged.from)},
          {"ConsumedQuantity", quantity},
          {"ConsumedUnit", unit},
          {"ContractedCost", cost},
          {"ContractedUnitPrice", usage(price)},
          {"EffectiveCost", cost},
          {"InvoiceIssuerName", issuer},
          {"ListCost", cost},
          {"ListUnitPrice", usage(price)},
          {"PricingCategory", usage("Standard")},
          {"PricingQuantity", quantity},
          {"PricingUnit", unit},
          {"ProviderName", issuer},
          {"PublisherName", issuer},
          {"ServiceCategory", "Compute"},
          {"ServiceName", "Slurm"},
          {"ServiceSubcategory", "Other (Compute)"},
          {"SkuId", usage(csv_text(sku))},
          {"SkuPriceId", usage(csv_text(sku + "@" + price))},
          {"SubAccountId", text(line.user)},
          {"SubAccountName", text(line.user)},
          {"x_Cluster", text(line.cluster)},
          {"x_JobId", format_job(line.job)},
          {"x_Pool", text(line.pool)},
          {"x_Source", text(line.source)},
          {"x_Time", std::string(name_of(line.kind))}};
}

}  // namespace

void write_focus(std::ostream& out, const Report& report) {
  std::vector<std::string> cells;
  for (const auto& column : focus_row(report, {}, {})) cells.emplace_back(column.first);
  write_csv_row(out, cells);

  std::vector<std::tuple<Day, std::string_view, std::string>> rows;
  for (const auto& [line, amounts] : report.items) {
    cells.clear();
    for (auto& column : focus_row(report, line, amounts)) cells.push_back(std::move(column.second));
    rows.emplace_back(line.day, report.site.names[line.account], join(cells, ","));
  }
  std::ranges::sort(rows);
  for (const auto& row : rows) out << std::get<std::string>(row) << '\n';
}

}  // namespace capacity::billing
