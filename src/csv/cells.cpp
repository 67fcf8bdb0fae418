#include <algorithm>
#include <charconv>
#include <cmath>

#include "capacity/text.h"
#include "csv/table.h"

namespace capacity {
namespace {

constexpr double kHighestPrice = 1e9;

}  // namespace

Result<std::int64_t> CsvRow::count(std::size_t column, std::int64_t most) const {
  std::string_view digits = cells[column];
  // pandas writes whole numbers so in a column that has empty cells.
  if (digits.ends_with(".0")) digits.remove_suffix(2);
  const auto number = parse_count(digits);
  if (number && *number <= most) return *number;
  return fail("{} is '{}'; write a whole number from 0 to {}, in digits alone",
              columns[column].name, one_line(cells[column], 40), most);
}

Result<Money> CsvRow::money(std::size_t column) const {
  auto text = cells[column];
  // Spreadsheets put semicolons between cells where the comma is the decimal mark.
  if (separator == ';') std::ranges::replace(text, ',', '.');
  // Prices that a program has worked out come with any number of decimals.
  double amount = -1;
  const auto* const last = text.data() + text.size();
  const auto read = std::from_chars(text.data() + (text.starts_with('$') ? 1 : 0), last, amount);
  if (read.ptr == last && amount >= 0 && amount <= kHighestPrice)
    return Money{std::llround(amount * 1e6)};
  return fail("{} is '{}'; write a price like 2.50, from 0 to {}", columns[column].name,
              one_line(cells[column], 40), kHighestPrice);
}

}  // namespace capacity
