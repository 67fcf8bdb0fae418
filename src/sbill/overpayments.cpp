#include "sbill/overpayments.h"

namespace capacity::billing {

Overpayments::Overpayments(const std::vector<Credit>& credits, const Names& names) : names_(names) {
  for (const auto& credit : credits) {
    if (!credit.withdrawn && !credit.weighed.empty())
      watched_.emplace(credit.job.id, Watched{&credit});
  }
}

void Overpayments::weigh(const Charge& charge) {
  const auto& line = charge.line;
  if (!line.job || line.kind == Kind::kWaiting) return;
  auto as_credited = line;
  const auto [first, last] = watched_.equal_range(line.job.id);
  for (auto entry = first; entry != last; ++entry) {
    auto& [credit, left, seen] = entry->second;
    as_credited.job = credit->job;
    if (!credit->concerns(as_credited, names_) || charge.when.to <= credit->weighed.from) continue;
    left += charge.amounts.cost;
    if (!line.is_money_alone()) seen = seen.with(charge.when);
  }
}

std::vector<std::string> Overpayments::found(std::string_view currency) const {
  std::vector<std::string> sentences;
  for (const auto& [id, watched] : watched_) {
    const auto& [credit, left, seen] = watched;
    // An amount is in whole cents, so it can pass the exact charge by half of one.
    if (seen.within(credit->weighed) != credit->weighed || left * 2 >= -kCent) continue;
    sentences.push_back(fmt::format(
        "job {0} would get back {1} more than it is charged, since its charge has fallen; run "
        "`sbill credit --withdraw {2}`, and credit what is left",
        id, format_money(to_cents(-left), currency), credit->number));
  }
  return sentences;
}

}  // namespace capacity::billing
