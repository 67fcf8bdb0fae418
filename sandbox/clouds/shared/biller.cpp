#include "sandbox/clouds/shared/biller.h"

#include <algorithm>
#include <set>

#include "base/json.h"
#include "capacity/text.h"

namespace capacity::standins {
namespace {

constexpr double kStoragePrice = 0.01;  // for an hour of a disk or a bucket
constexpr double kGigabytesPerHour = 0.5;
constexpr double kGigabytePrice = 0.02;
constexpr Seconds kLeastBilled = 60s;  // of each start of a machine

std::string decimal(double number) { return fmt::format("{:.10f}", number); }

std::string csv_line(const std::set<std::string>& columns, const Fields& row) {
  std::vector<std::string> cells;
  for (const auto& column : columns) {
    const auto value = field(row, column);
    auto& cell = cells.emplace_back();
    for (const char c : value) cell.append(c == '"' ? 2 : 1, c);
    if (value.find_first_of("\",\n") != std::string::npos) cell = fmt::format("\"{}\"", cell);
  }
  return join(cells, ",") + '\n';
}

}  // namespace

Fields tags_in(const Json& object) {
  Fields tags;
  for (const auto& tag : object.items()) {
    if (tag.value().is_string()) tags[tag.key()] = tag.value().get<std::string>();
  }
  return tags;
}

void set_amounts(Fields& row, const Charge& charge, double part, double quantity,
                 const std::string& unit) {
  row["ConsumedQuantity"] = row["PricingQuantity"] = decimal(quantity);
  row["ConsumedUnit"] = row["PricingUnit"] = unit;
  row["ListCost"] = decimal(charge.list * part);
  row["BilledCost"] = row["EffectiveCost"] = row["ContractedCost"] = decimal(charge.cost * part);
}

Fields traffic_row(Fields machine_row, const Charge& charge, const std::string& description,
                   const std::string& unit, double units_in_a_gigabyte) {
  const double gigabytes = charge.hours() * kGigabytesPerHour;
  auto traffic = charge;
  traffic.list = traffic.cost = gigabytes * kGigabytePrice;
  set_amounts(machine_row, traffic, 1, gigabytes * units_in_a_gigabyte, unit);
  machine_row["ChargeDescription"] = description;
  machine_row["SkuId"] = "traffic";
  return machine_row;
}

void Biller::add_source(const Pool& pool, const Source& source) {
  terms_[source.name] = {static_cast<double>(source.price.micros) / 1e6, pool.cpus, pool.gpus};
}

void Biller::note(Billed what, Time now) {
  auto& record = records_[what.id];
  auto& spans = record.spans;
  const bool goes_on = !spans.empty() && spans.back().to == last_look_;
  if (goes_on) spans.back().to = now;
  if (!goes_on || spans.back().count != what.count) spans.push_back({now, now, what.count});
  record.what = std::move(what);
}

void Biller::tick() {
  const auto now = world_.now();
  if (now <= last_look_) return;
  for (auto& what : billing_.running()) note(std::move(what), now);
  note({.kind = Billed::Kind::kBucket,
        .id = "photos",
        .name = "photos",
        .tags = {{"team", "library, \"east\""}}},
       now);
  for (auto& [id, record] : records_) {
    if (record.what.stays) record.spans.back().to = now;
  }
  last_look_ = now;
}

Result<std::string> Biller::prolong(Billed::Kind kind, const std::string& source,
                                    const std::string& duration) {
  const auto longer = parse_duration(duration);
  if (!longer) return tl::unexpected(longer.error());
  if (*longer > 366 * kDay) return fail("{} is more than a year", one_line(duration));
  Record* last = nullptr;
  for (auto& [id, record] : records_) {
    if (record.what.kind != kind || record.what.source != source) continue;
    if (last == nullptr || record.spans.back().to >= last->spans.back().to) last = &record;
  }
  if (last == nullptr) return fail("no machine of {} has been billed here", one_line(source));
  last->planted = *longer;
  return last->what.name;
}

std::vector<Charge> Biller::charges_of(const Record& record) const {
  const auto kind = record.what.kind;
  auto spans = record.spans;
  for (auto& span : spans) {
    if (kind == Billed::Kind::kMachine) span.to = std::max(span.to, span.from + kLeastBilled);
  }
  spans.back().to += record.planted;

  const auto period = billing_.period();
  std::map<Time, Seconds> used;  // by the start of the period
  for (const auto& span : spans) {
    for (auto at = span.from - span.from.time_since_epoch() % period; at < span.to; at += period)
      used[at] += (std::min(span.to, at + period) - std::max(span.from, at)) * span.count;
  }
  const auto found = terms_.find(record.what.source);
  auto terms = found == terms_.end() ? Terms{} : found->second;
  if (kind == Billed::Kind::kDisk || kind == Billed::Kind::kBucket) terms = {kStoragePrice};
  std::vector<Charge> charges;
  for (const auto& [from, time] : used) {
    if (time == 0s) continue;
    Charge charge{record.what, from, from + period, time};
    charge.list = charge.hours() * terms.price;
    charge.cost = charge.list * (1 - terms.discount);
    charge.cpus = terms.cpus;
    charge.gpus = terms.gpus;
    charges.push_back(charge);
  }
  return charges;
}

Fields Biller::plain_row(const Charge& charge) const {
  using std::chrono::sys_days;
  constexpr std::array kTypes{"instance", "volume", "reservation", "bucket"};
  const auto& what = charge.what;
  const std::string type = kTypes.at(static_cast<std::size_t>(what.kind));
  const bool stores = what.kind == Billed::Kind::kDisk || what.kind == Billed::Kind::kBucket;
  const std::chrono::year_month_day day{std::chrono::floor<std::chrono::days>(charge.from)};
  const auto first = day.year() / day.month() / 1;
  Fields row{{"BillingAccountId", "sandbox"},
             {"BillingCurrency", world_.options.currency},
             {"BillingPeriodStart", format_time(sys_days{first})},
             {"BillingPeriodEnd", format_time(sys_days{first + std::chrono::months{1}})},
             {"ChargeCategory", "Usage"},
             {"ChargeClass", ""},
             {"ChargeDescription", "Use of one " + type},
             {"ChargePeriodStart", format_time(charge.from)},
             {"ChargePeriodEnd", format_time(charge.to)},
             {"PricingCategory", "Standard"},
             {"ProviderName", world_.options.cloud.name},
             {"ResourceId", what.id},
             {"ResourceName", what.name},
             {"ResourceType", type},
             {"ServiceCategory", stores ? "Storage" : "Compute"},
             {"SkuId", type},
             {"Tags", what.tags.empty() ? "" : dump_json(what.tags)}};
  // A disk or a bucket holds 100 GB.
  set_amounts(row, charge, 1, charge.hours() * (stores ? 100.0 / 730 : 1),
              stores ? "GB-Months" : "Hours");
  return row;
}

std::string Biller::invoice() const {
  std::vector<Fields> rows;
  for (const auto& [id, record] : records_) {
    for (const auto& charge : charges_of(record))
      std::ranges::move(billing_.rows(charge, plain_row(charge)), std::back_inserter(rows));
  }
  std::set<std::string> columns;
  Fields header;
  for (const auto& row : rows) {
    for (const auto& cell : row) header[cell.first] = *columns.insert(cell.first).first;
  }
  auto text = csv_line(columns, header);
  for (const auto& row : rows) text += csv_line(columns, row);
  return text;
}

std::vector<Control> Biller::controls() {
  using Arguments = std::vector<std::string>;
  return {{"invoice", [this](const Arguments&) { return invoice(); }},
          {"discount SOURCE PERCENT",
           [this](const Arguments& words) -> Result<std::string> {
             const auto terms = terms_.find(words[0]);
             if (terms == terms_.end())
               return fail("this cloud has no source {}", one_line(words[0]));
             const auto percent = parse_count(words[1]);
             if (!percent || *percent > 100)
               return fail("'{}' is not a number from 0 to 100", one_line(words[1]));
             terms->second.discount = static_cast<double>(*percent) / 100;
             return "";
           }},
          {"bill-longer SOURCE DURATION",
           [this](const Arguments& words) {
             return prolong(Billed::Kind::kMachine, words[0], words[1]);
           }},
          {"leak-disk SOURCE DURATION", [this](const Arguments& words) {
             return prolong(Billed::Kind::kDisk, words[0], words[1]);
           }}};
}

}  // namespace capacity::standins
