#include <algorithm>
#include <map>
#include <ostream>

#include "base/json.h"
#include "capacity/text.h"
#include "sbill/report.h"

// FinOps FOCUS 1.2: the site is the provider, and each Slurm account is a billing account.
namespace capacity::billing {
namespace {

// Enough for unit price x quantity to give the cost, as FOCUS demands.
constexpr int kFocusDecimals = 10;
constexpr Wide kLeastPrinted = kCurrencyUnit / 10'000'000'000;
// In the order of Unit.
constexpr std::array<const char*, kUnitNames.size()> kFocusUnits{
    "GPU-Hours", "Machine-Hours", "Service Unit-Hours", "CPU-Hours",
    "GiB-Hours", "Node-Hours",    "Billing Unit-Hours"};
constexpr std::array<const char*, kUnitNames.size()> kFocusSkus{
    "gpu", "machine", "unit", "cpu", "memory", "node", "billing"};

using FocusRow = std::vector<std::pair<const char*, std::string>>;

const char* category_of(Kind kind) {
  return is_charged(kind) ? "Usage" : kind == Kind::kCredit ? "Credit" : "Adjustment";
}

// One thing has one id, whatever it costs and wherever it is sold.
std::string sku_of(const Line& line, const Names& names) {
  const std::string generic = kFocusSkus.at(static_cast<std::size_t>(line.unit));
  if (line.unit == Unit::kMachine || line.unit == Unit::kNode)
    return fmt::format("{}-{}", names[line.pool], generic);
  return line.product == Name{} ? generic : names[line.product];
}

// What one of the unit is, in FOCUS's own words where it has some.
std::string price_details(Unit unit) {
  return dump_json(unit == Unit::kGpu      ? Json{{"GpuCount", 1}}
                   : unit == Unit::kCpu    ? Json{{"CoreCount", 1}}
                   : unit == Unit::kMemory ? Json{{"MemorySize", 1}}
                                           : Json{{"x_Unit", name_of(unit)}});
}

// A month that is still open has no statements.
std::string invoice_of(const Report& report, const Line& line) {
  for (const auto& closing : report.basis.closings) {
    const auto* statement = closing.statement_of(report.site.names[line.account]);
    if (closing.month == month_of(line.day) && statement != nullptr)
      return closing.number_of(*statement);
  }
  return "";
}

// Time that was refunded before it was ever billed shows as its usage, and a credit for that.
LineSums with_refunds_spelt_out(const LineSums& items) {
  LineSums lines;
  for (auto [key, amounts] : items) {
    auto line = key;
    if (line.is_refunded()) {
      amounts.cost = amounts.quantity * line.rate.micros;
      line.kind = Kind::kCredit;
      lines[line] += -amounts;
      line.kind = Kind::kUnknown;
      line.cause = Cause::kNone;
      line.reason = {};
    }
    lines[line] += amounts;
  }
  return lines;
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
  const auto sku = sku_of(line, site.names);
  const auto sold = line.pool == Name{} ? sku : fmt::format("{}/{}", site.names[line.pool], sku);
  auto description = describe(line.kind, line.cause, report.total.is_sampled());
  if (is_charged(line.kind) || line.unit == Unit::kServiceUnit)
    description = fmt::format("{}: {}", sold, description);
  if (line.reason != Name{})
    description += fmt::format("; {}", one_line(site.names[line.reason], 2000));
  return {{"BilledCost", cost},
          {"BillingAccountId", account},
          {"BillingAccountName", account},
          {"BillingCurrency", site.config.currency},
          {"BillingPeriodEnd", format_time(billed.to)},
          {"BillingPeriodStart", format_time(billed.from)},
          {"ChargeCategory", category_of(line.kind)},
          {"ChargeClass", line.is_correction() ? "Correction" : ""},
          {"ChargeDescription", csv_text(description)},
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
          {"SkuPriceId", usage(csv_text(sold + "@" + price))},
          {"SubAccountId", text(line.user)},
          {"SubAccountName", text(line.user)},
          {"x_Cluster", text(line.cluster)},
          {"x_JobId", format_job(line.job)},
          {"x_Pool", text(line.pool)},
          {"x_Source", text(line.source)},
          {"x_Time", std::string(name_of(line.kind))},
          // These come last, so that no earlier column moves.
          {"InvoiceId", invoice_of(report, line)},
          {"SkuMeter", unit},
          {"SkuPriceDetails", usage(csv_text(price_details(line.unit)))},
          {"x_Qos", text(line.qos)}};
}

// The rows of one InvoiceId must add up to what its statement says, which is in whole cents.
void add_rounding_of_statements(const Report& report, LineSums& lines) {
  const auto& closings = report.basis.closings;
  if (!report.statements || closings.empty() || !closings.front().has_statements()) return;
  const Day last{closings.front().month / std::chrono::last};
  std::map<Name, Wide> printed;
  for (auto& [line, amounts] : lines) {
    const Wide half = (amounts.cost < 0 ? -kLeastPrinted : kLeastPrinted) / 2;
    amounts.cost = (amounts.cost + half) / kLeastPrinted * kLeastPrinted;
    printed[line.account] += amounts.cost;
  }
  for (const auto* row : report.statements->sorted(report.site.names)) {
    const auto more = to_cost(to_cents(row->second.cost)) - printed[row->first.account];
    if (more != 0)
      lines[{.account = row->first.account, .day = last, .kind = Kind::kRounding}].cost += more;
  }
}

}  // namespace

void write_focus(std::ostream& out, const Report& report) {
  std::vector<std::string> cells;
  for (const auto& column : focus_row(report, {}, {})) cells.emplace_back(column.first);
  write_csv_row(out, cells);

  std::vector<std::tuple<Day, std::string_view, std::string>> rows;
  auto lines = with_refunds_spelt_out(report.items);
  add_rounding_of_statements(report, lines);
  for (const auto& [line, amounts] : lines) {
    cells.clear();
    for (auto& column : focus_row(report, line, amounts)) cells.push_back(std::move(column.second));
    rows.emplace_back(line.day, report.site.names[line.account], join(cells, ","));
  }
  std::ranges::sort(rows);
  for (const auto& row : rows) out << std::get<std::string>(row) << '\n';
}

}  // namespace capacity::billing
