#include "pricing/charge.h"

#include <fmt/core.h>
#include <algorithm>

namespace capacity::billing {

std::string describe(Kind kind, Cause cause, bool sampled) {
  if (kind == Kind::kUnknown && !sampled) return "charged";
  if (cause == Cause::kNone) return std::string(name_of(kind));
  return fmt::format("{} ({})", name_of(kind), name_of(cause));
}

std::size_t LineHash::operator()(const Line& line) const noexcept {
  const auto pair = [](std::uint64_t high, std::uint64_t low) { return high << 32U | low; };
  std::uint64_t hash = 0;
  for (const auto word :
       {pair(line.job.index, line.job.id), pair(line.user.value, line.account.value),
        pair(line.pool.value, line.source.value), pair(line.department.value, line.product.value),
        pair(static_cast<std::uint64_t>(line.kind), line.day.time_since_epoch().count())}) {
    hash = mix_hash(hash, word);
  }
  return hash;
}

std::int64_t rounded_ratio(Wide amount, Wide divisor) {
  constexpr Wide kMost = Wide{1} << 49U;  // so that it still fits as micro-units of cents
  const Wide size = std::min(((amount < 0 ? -amount : amount) + divisor / 2) / divisor, kMost);
  return static_cast<std::int64_t>(amount < 0 ? -size : size);
}

std::string format_ratio(Wide amount, Wide divisor, int decimals) {
  Wide scale = 1;
  for (int i = 0; i < decimals; ++i) scale *= 10;
  const Wide size = amount < 0 ? -amount : amount;
  const Wide scaled = size / divisor * scale + (size % divisor * scale + divisor / 2) / divisor;
  auto text = fmt::format("{}{}", amount < 0 && scaled > 0 ? "-" : "", scaled / scale);
  if (decimals > 0) text += fmt::format(".{:0{}}", scaled % scale, decimals);
  return text;
}

}  // namespace capacity::billing
