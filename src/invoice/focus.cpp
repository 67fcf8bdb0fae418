#include "invoice/focus.h"

#include <array>
#include <unordered_map>

#include "capacity/text.h"
#include "csv/table.h"

namespace capacity::invoice {
namespace {

enum Column : std::size_t {
  kBilledCost,
  kBillingCurrency,
  kChargeCategory,
  kChargePeriodStart,
  kChargePeriodEnd,
  kProviderName,
  kHostProviderName,
  kServiceProviderName,
  kBillingPeriodStart,
  kEffectiveCost,
  kListCost,
  kConsumedQuantity,
  kConsumedUnit,
  kPricingQuantity,
  kPricingUnit,
  kServiceCategory,
  kResourceType,
  kResourceName,
  kTags,
  kLabels,
  kBillingAccountId,  // From here on, the columns tell one charge from another.
  kSubAccountId,
  kRegionId,
  kResourceId,
  kChargeClass,
  kChargeDescription,
  kPricingCategory,
  kCommitmentDiscountId,
  kSkuId,
  kSkuPriceId,
  kAvailabilityZone,
  kUsageType,
  kOperation,
  kExportTime,
  kColumnCount,
};

constexpr CsvColumn optional_column(std::string_view name) {
  return {name, CsvColumn::Role::kOptional};
}

constexpr std::array<CsvColumn, kColumnCount> kFocusColumns{{
    {"BilledCost", CsvColumn::Role::kKey},
    {"BillingCurrency"},
    {"ChargeCategory"},
    {"ChargePeriodStart"},
    {"ChargePeriodEnd"},
    optional_column("ProviderName"),
    optional_column("HostProviderName"),
    optional_column("ServiceProviderName"),
    optional_column("BillingPeriodStart"),
    optional_column("EffectiveCost"),
    optional_column("ListCost"),
    optional_column("ConsumedQuantity"),
    optional_column("ConsumedUnit"),
    optional_column("PricingQuantity"),
    optional_column("PricingUnit"),
    optional_column("ServiceCategory"),
    optional_column("ResourceType"),
    optional_column("ResourceName"),
    optional_column("Tags"),
    optional_column("x_Labels"),
    optional_column("BillingAccountId"),
    optional_column("SubAccountId"),
    optional_column("RegionId"),
    optional_column("ResourceId"),
    optional_column("ChargeClass"),
    optional_column("ChargeDescription"),
    optional_column("PricingCategory"),
    optional_column("CommitmentDiscountId"),
    optional_column("SkuId"),
    optional_column("SkuPriceId"),
    optional_column("AvailabilityZone"),
    optional_column("x_UsageType"),
    optional_column("x_Operation"),
    optional_column("x_ExportTime"),
}};

constexpr std::array<std::string_view, 5> kCategoryNames{"usage", "purchase", "credit", "tax",
                                                         "adjustment"};
constexpr std::size_t kMostTimesKept = 10'000;
constexpr Seconds kLongestQuantity = 100'000 * 366 * kDay;  // still fits in microseconds

// FOCUS's times are in UTC, whether or not an export says so.
Result<Time> parse_charge_time(std::string_view cell) {
  if (auto time = billing::parse_moment(cell, {}); time && billing::kAllTime.contains(*time))
    return time;
  return fail("'{}' is not a time like 2027-01-31T09:00:00Z", one_line(cell, 40));
}

// "Hours", "seconds" or "10 Hours". None for a unit such as "GB-Hours".
std::optional<Seconds> length_of_unit(std::string_view unit) {
  const auto digits = std::min(unit.find_first_not_of("0123456789"), unit.size());
  const auto count = digits == 0 ? 1 : parse_count(unit.substr(0, digits)).value_or(0);
  if (count < 1 || count > 1'000'000) return std::nullopt;
  auto word = lower(trim(unit.substr(digits)));
  if (word.ends_with('s')) word.pop_back();
  if (word == "hour" || word == "hr") return count * 1h;
  if (word == "minute") return count * 1min;
  if (word == "second") return count * 1s;
  return std::nullopt;
}

// Turns cells into a Row. The first cell that it cannot read is the one reported.
class FocusRowReader {
 public:
  Result<> read(const CsvRow& cells, Row& row) {
    cells_ = &cells;
    error_.clear();
    if (!cells.complete) return fail("the row ends early; was the file cut short?");
    read_names(row);
    read_period(row.figures);
    read_costs(row.figures);
    read_quantity(row);
    row.figures.category = category();
    row.figures.sku = std::hash<std::string_view>{}(first_of({kSkuId, kChargeDescription}));
    row.figures.identity = identity(row);
    row.figures.columns = 0;
    for (std::size_t column = kBillingAccountId; column < kColumnCount; ++column)
      row.figures.columns = row.figures.columns * 2 + (cells.has(column) ? 1 : 0);
    if (!error_.empty()) return tl::unexpected(error_);
    return {};
  }

 private:
  std::string_view text(std::size_t column) const {
    const std::string_view cell = cells_->cells[column];
    return cell == "NULL" || cell == "null" || cell == "Null" ? "" : cell;
  }

  std::string_view first_of(std::initializer_list<Column> columns) const {
    const auto* found = std::ranges::find_if(columns, [&](Column c) { return !text(c).empty(); });
    return found == columns.end() ? "" : text(*found);
  }

  void refuse(Column column, const std::string& why) {
    if (error_.empty()) error_ = fmt::format("{}: {}", kFocusColumns.at(column).name, why);
  }

  Decimal number(Column column) {
    const auto value = parse_decimal(cells_->cells[column]);
    if (!value) refuse(column, value.error());
    return value.value_or(Decimal{});
  }

  Amount number_or(Column column, Amount fallback) {
    return text(column).empty() ? fallback : number(column).value;
  }

  Time time(Column column) {
    const auto& cell = cells_->cells[column];
    if (const auto known = times_.find(cell); known != times_.end()) return known->second;
    const auto read = parse_charge_time(cell);
    if (!read) {
      refuse(column, read.error());
      return {};
    }
    if (times_.size() >= kMostTimesKept) times_.clear();
    return times_[cell] = *read;
  }

  void read_names(Row& row) {
    // Version 1.3 tells the seller of a service from the cloud that hosts it.
    row.provider = first_of({kProviderName, kHostProviderName, kServiceProviderName});
    if (row.provider.empty()) refuse(kProviderName, "it is empty, as is ServiceProviderName");
    row.currency = text(kBillingCurrency);
    for (char& c : row.currency) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    if (row.currency.size() != 3)
      refuse(kBillingCurrency,
             fmt::format("'{}' is not a code like USD", one_line(row.currency, 40)));
    row.billing_account = text(kBillingAccountId);
    row.sub_account = text(kSubAccountId);
    row.region = text(kRegionId);
    row.resource_id = text(kResourceId);
    row.resource_name = text(kResourceName);
    row.resource_type = text(kResourceType);
    row.service_category = text(kServiceCategory);
    row.description = text(kChargeDescription);
    row.marks = {};
    for (const auto column : {kTags, kLabels}) {
      if (const auto read = read_marks(text(column), row.marks); !read)
        refuse(column, read.error());
    }
  }

  void read_period(Row::Figures& figures) {
    auto& when = figures.when;
    when = {time(kChargePeriodStart), time(kChargePeriodEnd)};
    // Some exports give a period's last second, and not its end.
    if (when.length() % 1h == 1h - 1s) when.to += 1s;
    if (when.to < when.from) refuse(kChargePeriodEnd, "it is before ChargePeriodStart");
    figures.billing_start = text(kBillingPeriodStart).empty() ? Time{} : time(kBillingPeriodStart);
  }

  void read_costs(Row::Figures& figures) {
    const auto billed = number(kBilledCost);
    figures.billed = billed.value;
    figures.decimals = billed.decimals;
    // Elsewhere EffectiveCost says nothing new, and some exports have rounded it.
    const bool covered = billed.value == Amount{} || !text(kCommitmentDiscountId).empty() ||
                         lower(text(kPricingCategory)) == "committed";
    figures.cost = covered ? number_or(kEffectiveCost, billed.value) : billed.value;
    figures.list = number_or(kListCost, figures.cost);
  }

  void read_quantity(Row& row) {
    const bool consumed = !text(kConsumedQuantity).empty();
    const auto column = consumed ? kConsumedQuantity : kPricingQuantity;
    row.unit = text(consumed ? kConsumedUnit : kPricingUnit);
    row.figures.time.reset();
    const auto unit = length_of_unit(row.unit);
    if (!unit || text(column).empty()) return;
    const auto micros = number(column).value.times(Micros(*unit).count(), Amount::kOne);
    if (micros.size().parts > Micros(kLongestQuantity).count())
      return refuse(column, "it is more than 100,000 years");
    row.figures.time = Micros(static_cast<std::int64_t>(micros.parts));
  }

  Category category() {
    const auto* found = std::ranges::find(kCategoryNames, lower(text(kChargeCategory)));
    if (found == kCategoryNames.end()) {
      refuse(kChargeCategory, fmt::format("'{}' is not Usage, Purchase, Credit, Tax or Adjustment",
                                          one_line(text(kChargeCategory), 40)));
      return {};
    }
    const auto named = static_cast<Category>(found - kCategoryNames.begin());
    const bool corrects = lower(text(kChargeClass)) == "correction";
    return corrects && named != Category::kTax ? Category::kAdjustment : named;
  }

  std::uint64_t identity(const Row& row) {
    const auto& figures = row.figures;
    key_ = fmt::format("{} {} {} {}", to_epoch(figures.when.from), to_epoch(figures.when.to),
                       static_cast<int>(figures.category), row.provider);
    for (std::size_t column = kBillingAccountId; column < kColumnCount; ++column)
      key_.append(1, '\0').append(text(column));
    // A later export may have gained a resource's tags, so they count only where there is none.
    if (row.resource_id.empty()) key_.append(text(kTags)).append(text(kLabels));
    return std::hash<std::string>{}(key_);
  }

  const CsvRow* cells_ = nullptr;
  std::string error_;
  std::string key_;
  std::unordered_map<std::string, Time> times_;  // Rows share a few hundred.
};

}  // namespace

Result<> read_focus(const std::filesystem::path& path,
                    const std::function<void(std::int64_t line)>& begin,
                    const std::function<Result<>(const Row&)>& take) {
  FocusRowReader reader;
  Row row;
  const auto take_row = [&](const CsvRow& cells) {
    return reader.read(cells, row).and_then([&] { return take(row); });
  };
  const auto take_header = [&](const CsvRow& header) -> Result<> {
    begin(header.line);
    return {};
  };
  return read_csv_file(path, kFocusColumns, take_row, {.check_header = take_header});
}

}  // namespace capacity::invoice
