#include "invoice/amount.h"

#include <algorithm>

#include "capacity/text.h"

namespace capacity::invoice {
namespace {

// Sums of many millions of rows then still fit.
constexpr int kMostWholeDigits = 12;

bool take_sign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative;
}

bool all_digits(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return c >= '0' && c <= '9'; });
}

Wide power_of_ten(std::int64_t exponent) {
  Wide power = 1;
  for (; exponent > 0; --exponent) power *= 10;
  return power;
}

}  // namespace

Result<Decimal> parse_decimal(std::string_view text) {
  auto rest = text;
  const bool negative = take_sign(rest);
  std::optional<std::int64_t> exponent = 0;
  if (const auto mark = rest.find_first_of("eE"); mark != std::string_view::npos) {
    auto power = rest.substr(mark + 1);
    const bool down = take_sign(power);
    exponent = power.size() <= 3 ? parse_count(power) : std::nullopt;
    if (exponent && down) exponent = -*exponent;
    rest = rest.substr(0, mark);
  }
  const auto whole = rest.substr(0, rest.find('.'));
  const auto fraction = rest.substr(std::min(rest.size(), whole.size() + 1));
  if (!exponent || whole.size() + fraction.size() == 0 || !all_digits(whole) ||
      !all_digits(fraction)) {
    return fail("'{}' is not a number like -1234.5 or 1.2E-7", one_line(text, 40));
  }

  // The power of ten, in parts, that the next digit stands for.
  auto place = std::ssize(whole) - 1 + *exponent + Amount::kDecimals;
  Wide parts = 0;
  for (const auto digits : {whole, fraction}) {
    for (const char digit : digits) {
      if (digit != '0' && place >= Amount::kDecimals + kMostWholeDigits)
        return fail("'{}' is too large", one_line(text, 40));
      if (place >= 0) parts = parts * 10 + (digit - '0');
      if (place == -1 && digit >= '5') ++parts;
      --place;
    }
  }
  if (parts != 0) parts *= power_of_ten(place + 1);
  const auto decimals =
      std::clamp<std::int64_t>(std::ssize(fraction) - *exponent, 0, Amount::kDecimals);
  return Decimal{{negative ? -parts : parts}, static_cast<int>(decimals)};
}

Amount rounded(Amount amount, int decimals) {
  const auto step = power_of_ten(Amount::kDecimals - decimals);
  const auto size = (amount.size().parts + step / 2) / step * step;
  return {amount.parts < 0 ? -size : size};
}

std::string format_amount(Amount amount, int decimals) {
  return billing::format_ratio(amount.parts, Amount::kOne, decimals);
}

}  // namespace capacity::invoice
