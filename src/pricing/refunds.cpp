#include "pricing/refunds.h"

#include <algorithm>

namespace capacity::billing {

Refunds::Refunds(const Terms& terms, const Names& names, Problems& problems)
    : names_(names), problems_(problems) {
  for (const auto& credit : terms.credits) {
    if (credit.withdrawn || credit.is_for_account() || credit.when.within(terms.period).empty())
      continue;
    if (credit.amount) amounts_.emplace(credit.job, &credit);
    if (!credit.amount) excuses_.push_back(&credit);
  }
}

std::vector<Time> Refunds::changes() const {
  std::vector<Time> times;
  for (const auto* credit : excuses_)
    times.insert(times.end(), {credit->when.from, credit->when.to});
  return times;
}

const Credit* Refunds::find_excuse(const Line& line, Time time) {
  const Credit* first = nullptr;
  for (const auto* credit : excuses_) {
    if (!credit->when.contains(time) || !credit->concerns(line, names_)) continue;
    meet(*credit, line);
    if (first == nullptr) first = credit;
  }
  return first;
}

std::vector<const Credit*> Refunds::amounts_of(const Line& line, Interval held) {
  // A refunded job is in the input even if none of its time is charged any longer.
  for (const auto* credit : excuses_) {
    if (credit->job && credit->concerns(line, names_)) met_.try_emplace(credit);
  }
  std::vector<const Credit*> found;
  const auto [first, last] = amounts_.equal_range(line.job);
  for (auto entry = first; entry != last; ++entry) {
    const auto& credit = *entry->second;
    if (!held.contains(credit.when.from) || !credit.concerns(line, names_)) continue;
    meet(credit, line);
    found.push_back(&credit);
  }
  return found;
}

void Refunds::meet(const Credit& credit, const Line& line) {
  if (!credit.job) return;
  auto& cluster = met_[&credit];
  if (cluster == Name{}) cluster = line.cluster;
  if (line.cluster == cluster || line.cluster == Name{}) return;
  problems_.error(
      "credits that name no cluster",
      fmt::format(
          "credit {0} names no cluster, and both {1} and {2} ran a job {3} then; run `sbill "
          "credit --withdraw {0}`, and record it again with --cluster",
          credit.number, names_[cluster], names_[line.cluster], format_job(credit.job)));
}

std::vector<int> Refunds::unmet() const {
  std::vector<int> numbers;
  const auto check = [&](const Credit* credit) {
    if (credit->job && !met_.contains(credit)) numbers.push_back(credit->number);
  };
  std::ranges::for_each(excuses_, check);
  for (const auto& entry : amounts_) check(entry.second);
  return numbers;
}

}  // namespace capacity::billing
