#pragma once

#include <compare>
#include <string>
#include <string_view>

#include "pricing/charge.h"

namespace capacity::invoice {

// Money or a quantity as an invoice gives it, to 18 decimals. Money itself has only six.
struct Amount {
  static constexpr int kDecimals = 18;
  static constexpr Wide kOne = 1'000'000'000'000'000'000;

  Wide parts = 0;

  friend constexpr auto operator<=>(const Amount&, const Amount&) = default;
  constexpr Amount& operator+=(Amount other) {
    parts += other.parts;
    return *this;
  }
  friend constexpr Amount operator+(Amount a, Amount b) { return {a.parts + b.parts}; }
  friend constexpr Amount operator-(Amount a, Amount b) { return {a.parts - b.parts}; }
  constexpr Amount size() const { return {parts < 0 ? -parts : parts}; }
  // Times a fraction, whose divisor is above 0.
  constexpr Amount times(Wide factor, Wide divisor) const {
    return {parts / divisor * factor + parts % divisor * factor / divisor};
  }
};

constexpr Amount to_amount(Money money) { return {Wide{money.micros} * 1'000'000'000'000}; }

struct Decimal {
  Amount value;
  int decimals = 0;  // how many it was written with
};

// Reads "-1.50" or "1.2E-7", as FOCUS writes numbers. It must be under a million million.
Result<Decimal> parse_decimal(std::string_view text);
// Half away from zero.
Amount rounded(Amount amount, int decimals);
std::string format_amount(Amount amount, int decimals);

}  // namespace capacity::invoice
