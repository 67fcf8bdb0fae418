#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "capacity/result.h"
#include "capacity/time.h"

namespace capacity {

// For products and sums that must stay exact, so that the parts of a bill add up to the whole.
__extension__ using Wide = __int128;

// An amount of the site's currency, or such an amount per hour.
struct Money {
  std::int64_t micros = 0;

  friend constexpr auto operator<=>(const Money&, const Money&) = default;
  constexpr Money& operator+=(Money other) {
    micros += other.micros;
    return *this;
  }
  friend constexpr Money operator+(Money a, Money b) { return {a.micros + b.micros}; }
  friend constexpr Money operator-(Money a, Money b) { return {a.micros - b.micros}; }
};

// What a price is multiplied by.
struct Factor {
  std::int64_t millionths = 1'000'000;

  bool operator==(const Factor&) const = default;
};

// What `units` GPUs or machines cost for `duration`, to the nearest micro-unit. An absurd request
// saturates far above any real limit instead of wrapping.
Money cost_of(Money per_hour, std::int64_t units, Seconds duration);

// Reads "240", "2.50" or "$2.50": at most six decimals, never negative.
Result<Money> parse_money(std::string_view text);
// "240.00", rounded half away from zero.
std::string format_cents(Money amount);
// "0.8125": every digit, and at least two.
std::string format_exact(Money amount);
// "$240.00" or "240.00 EUR"
std::string format_money(Money amount, std::string_view currency);

}  // namespace capacity
