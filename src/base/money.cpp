#include "capacity/money.h"

#include <algorithm>
#include <cstdlib>

#include "capacity/text.h"

namespace capacity {
namespace {

constexpr std::int64_t kMicros = 1'000'000;
constexpr std::int64_t kMostUnits = 10'000'000'000;

}  // namespace

Money cost_of(Money per_hour, std::int64_t units, Seconds duration) {
  constexpr Wide kMost = Wide{kMostUnits} * kMicros * 10;
  const Wide unit_seconds = std::min(Wide{units} * duration.count(), kMost * 3600);
  return {
      static_cast<std::int64_t>(std::min((unit_seconds * per_hour.micros + 1800) / 3600, kMost))};
}

Result<Money> parse_money(std::string_view text) {
  auto digits = trim(text);
  if (digits.starts_with('$')) digits.remove_prefix(1);
  const auto parts = split(digits, '.');
  std::string fraction(parts.size() == 2 ? parts[1] : "");
  const bool well_formed =
      digits != "." && (parts.size() == 1 || parts.size() == 2) && fraction.size() <= 6;
  fraction.resize(6, '0');
  const auto units = parse_count(parts.empty() || parts[0].empty() ? "0" : parts[0]);
  const auto micros = parse_count(fraction);
  if (!well_formed || !units || !micros) {
    return fail("'{}' is not an amount; write it like 500 or 2.50, with at most six decimals",
                one_line(text, 40));
  }
  if (*units > kMostUnits) return fail("'{}' is more than the limit of {}", digits, kMostUnits);
  return Money{*units * kMicros + *micros};
}

std::string format_cents(Money amount) {
  const auto cents = (std::abs(amount.micros) + 5'000) / 10'000;
  return fmt::format("{}{}.{:02}", amount.micros < 0 && cents > 0 ? "-" : "", cents / 100,
                     cents % 100);
}

std::string format_exact(Money amount) {
  const auto micros = std::abs(amount.micros);
  auto text =
      fmt::format("{}{}.{:06}", amount.micros < 0 ? "-" : "", micros / kMicros, micros % kMicros);
  text.erase(std::max(text.find_last_not_of('0') + 1, text.size() - 4));
  return text;
}

std::string format_money(Money amount, std::string_view currency) {
  auto cents = format_cents(amount);
  if (currency != "USD") return fmt::format("{} {}", cents, currency);
  return cents.insert(cents.starts_with('-') ? 1 : 0, "$");
}

}  // namespace capacity
