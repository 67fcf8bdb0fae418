#include <algorithm>
#include <numeric>

#include "accounts/accounts.h"

namespace capacity::billing {

std::vector<Money> split_amount(Money amount, const std::vector<CostCode>& codes) {
  constexpr std::int64_t kCent = 10'000;
  const std::int64_t sign = amount.micros < 0 ? -1 : 1;
  const Wide cents = (Wide{amount.micros} * sign + kCent / 2) / kCent;

  std::vector<Money> parts;
  parts.reserve(codes.size());
  Wide left = cents;
  for (const auto& code : codes) {
    const auto whole = static_cast<std::int64_t>(cents * code.share / kWholeSplit);
    parts.push_back({sign * whole * kCent});
    left -= whole;
  }
  std::vector<std::size_t> order(codes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{},
                           [&](std::size_t i) { return cents * codes[i].share % kWholeSplit; });
  for (const auto i : order) {
    if (left-- > 0) parts[i] += Money{sign * kCent};
  }
  return parts;
}

}  // namespace capacity::billing
