#include "sbill/tally.h"

#include <algorithm>
#include <numeric>

#include "capacity/text.h"

namespace capacity::billing {
namespace {

// Null for the dimensions that are not names.
Name Line::*member_of(Dimension by) {
  constexpr std::array<Name Line::*, kDimensionNames.size()> kMembers{
      &Line::account, &Line::user, nullptr,    &Line::pool,       &Line::source, nullptr,
      &Line::cluster, &Line::gpu,  &Line::qos, &Line::department, nullptr};
  return kMembers[static_cast<std::size_t>(by)];
}

}  // namespace

std::string label_of(const Line& line, Dimension by, const Names& names) {
  if (by == Dimension::kJob) return format_job(line.job);
  if (by == Dimension::kDay) return format_day(line.day);
  if (by == Dimension::kMonth) return format_month(month_of(line.day));
  return names[line.*member_of(by)];
}

bool comes_before(const Line& a, const Line& b, const std::vector<Dimension>& by,
                  const Names& names) {
  for (const auto dimension : by) {
    if (dimension == Dimension::kJob && a.job != b.job) return a.job < b.job;
    if (dimension == Dimension::kDay && a.day != b.day) return a.day < b.day;
    if (dimension == Dimension::kMonth && month_of(a.day) != month_of(b.day)) return a.day < b.day;
    const auto name = member_of(dimension);
    if (name != nullptr && a.*name != b.*name) return names[a.*name] < names[b.*name];
  }
  return false;
}

void Totals::add(const Line& line, const Amounts& amounts) {
  if (line.kind <= Kind::kOverhead)
    gpu_time[static_cast<std::size_t>(line.kind)] += amounts.gpu_time;
  if (line.unit == Unit::kServiceUnit && !line.is_refunded()) service_units += amounts.quantity;
  cost += amounts.cost;
  if (line.is_correction()) {
    corrections += amounts.cost;
  } else if (line.kind == Kind::kCredit) {
    credits += amounts.cost;
  } else if (line.kind == Kind::kFee) {
    fees += amounts.cost;
  }
}

Wide Totals::charged_time() const {
  return std::accumulate(gpu_time.begin(), gpu_time.begin() + static_cast<int>(Kind::kHeld) + 1,
                         Wide{0});
}

Groups::Groups(std::vector<Dimension> by)
    : by_(std::move(by)),
      of_people_(contains(by_, Dimension::kAccount) || contains(by_, Dimension::kUser) ||
                 contains(by_, Dimension::kJob) || contains(by_, Dimension::kDepartment)),
      only_name_(by_.size() == 1 ? member_of(by_.front()) : nullptr) {}

void Groups::add(const Line& line, const Amounts& amounts) {
  if (of_people_ && !has_payer(line, amounts)) return;
  if (only_name_ == nullptr) return row_of(line).add(line, amounts);
  const auto name = (line.*only_name_).value;
  if (by_name_.size() <= name) by_name_.resize(name + 1);
  if (by_name_[name] == nullptr) by_name_[name] = &row_of(line);
  by_name_[name]->add(line, amounts);
}

Totals& Groups::row_of(const Line& line) {
  Line key;
  for (const auto dimension : by_) {
    if (dimension == Dimension::kJob) key.job = line.job;
    if (dimension == Dimension::kDay) key.day = line.day;
    if (dimension == Dimension::kMonth && key.day == Day{}) key.day = Day{month_of(line.day) / 1};
    if (const auto name = member_of(dimension)) key.*name = line.*name;
  }
  return rows_[key];
}

std::vector<const Groups::Row*> Groups::sorted(const Names& names) const {
  std::vector<const Row*> rows;
  rows.reserve(rows_.size());
  for (const auto& row : rows_) rows.push_back(&row);
  std::ranges::sort(rows, [&](const Row* a, const Row* b) {
    return comes_before(a->first, b->first, by_, names);
  });
  return rows;
}

void UnitRounding::add(const Line& line, const Amounts& amounts) {
  if (line.unit != Unit::kServiceUnit || line.is_refunded()) return;
  auto& sum = sums_[{.account = line.account,
                     .product = line.product,
                     .day = Day{month_of(line.day) / 1},
                     .kind = Kind::kRounding,
                     .unit = Unit::kServiceUnit}];
  sum.amounts += amounts;
  sum.by_rate[line.rate] += amounts.quantity;
  sum.last_day = std::max(sum.last_day, line.day);
}

LineSums UnitRounding::lines() const {
  LineSums lines;
  for (const auto& [key, sum] : sums_) {
    auto line = key;
    line.rate = std::ranges::max_element(sum.by_rate, {}, [](const auto& entry) {
                  return entry.second;
                })->first;
    const Wide more = (kHour - sum.amounts.quantity % kHour) % kHour;
    const Amounts rounding{
        .quantity = more,
        .cost = to_cost(to_cents(sum.amounts.cost + more * line.rate.micros)) - sum.amounts.cost};
    line.day = sum.last_day;
    if (rounding != Amounts{}) lines[line] = rounding;
  }
  return lines;
}

}  // namespace capacity::billing
