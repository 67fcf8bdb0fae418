#include "sbill/corrections.h"

#include <algorithm>

namespace capacity::billing {
namespace {

Line run_of(const Line& line) { return {.job = line.job, .submit = line.submit}; }

// Who pays for which run in which month.
Line debt_of(const Line& line) {
  return {.job = line.job,
          .submit = line.submit,
          .account = line.account,
          .user = line.user,
          .corrects = line.corrects};
}

}  // namespace

void Corrections::add(Line line, const Amounts& amounts) {
  // Waiting is free, and rounding is done once.
  if (line.kind == Kind::kWaiting || line.kind == Kind::kRounding) return;
  if (!line.is_correction()) line.corrects = Day{month_of(line.day) / 1};
  line.day = {};
  const auto entry = differences_.try_emplace(line).first;
  entry->second += amounts;
  if (entry->second == Amounts{}) differences_.erase(entry);
}

void Corrections::add_billed(const Line& line, const Amounts& amounts) { add(line, -amounts); }

void Corrections::add_current(const Line& line, const Amounts& amounts) { add(line, amounts); }

void Corrections::saw(const SacctRow& run) { seen_.insert({.job = run.job, .submit = run.submit}); }

LineSums Corrections::lines(Day day, bool all_machines) const {
  const auto absent = [&](const Line& line) { return line.job && !seen_.contains(run_of(line)); };
  // What an absent run took of a machine would seem to be left over.
  all_machines = all_machines && std::ranges::none_of(differences_, [&](const auto& difference) {
                   const auto& line = difference.first;
                   return absent(line) && line.cloud != Name{};
                 });

  // Late samples move time from unknown to used, which changes nobody's bill.
  LineSums debts;
  for (const auto& [line, amounts] : differences_) {
    debts[debt_of(line)] +=
        {.gpu_time = is_charged(line.kind) ? amounts.gpu_time : 0, .cost = amounts.cost};
  }
  LineSums lines;
  for (const auto& [key, amounts] : differences_) {
    const bool of_site = !key.job && key.account == Name{};
    if (absent(key) || (!key.job && !all_machines)) continue;
    if (!of_site && debts.at(debt_of(key)) == Amounts{}) continue;
    auto line = key;
    line.day = day;
    lines[line] = amounts;
  }
  return lines;
}

}  // namespace capacity::billing
