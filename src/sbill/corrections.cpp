#include "sbill/corrections.h"

#include <algorithm>
#include <set>

namespace capacity::billing {
namespace {

Line run_of(const Line& key) {
  return {.job = key.job, .submit = key.submit, .cluster = key.cluster, .corrects = key.corrects};
}

// What differs for one payer, job and month: in its time, or else in amounts of money alone.
struct Debt {
  Amounts sum;
  std::vector<Line> lines;
};

std::string_view plain_reason(const Debt& debt, const LineSums& differences) {
  bool takes_back = false;
  std::set<std::pair<Unit, Money>> rates;
  for (const auto& line : debt.lines) {
    if (line.is_money_alone() || (line.is_refunded() && differences.at(line).quantity < 0))
      return "a credit was removed";
    if (!is_charged(line.kind)) continue;
    takes_back = takes_back || differences.at(line).quantity < 0;
    rates.emplace(line.unit, line.rate);
  }
  if (debt.sum.gpu_time == 0 && (rates.size() > 1 || debt.sum.quantity == 0))
    return kRateHasChanged;
  return takes_back ? "the record of this time has changed"
                    : "it was recorded after the month was closed";
}

// A new rate does not reach a month before `checked`, even where a credit does. So a run's time
// there keeps its rate, if it was billed at only one.
LineSums at_billed_rates(const LineSums& differences, Day checked) {
  const auto item_of = [](const Line& key) {
    auto item = run_of(key);
    std::tie(item.unit, item.product, item.source) = std::tie(key.unit, key.product, key.source);
    return item;
  };
  const auto is_old_time = [&](const Line& key) {
    return key.corrects < checked && (is_charged(key.kind) || key.is_refunded());
  };
  std::unordered_map<Line, std::set<Money>, LineHash> billed;
  for (const auto& [key, amounts] : differences) {
    if (is_old_time(key) && amounts.quantity < 0) billed[item_of(key)].insert(key.rate);
  }
  LineSums rated;
  for (const auto& difference : differences) {
    auto [key, amounts] = std::pair<Line, Amounts>(difference);
    const auto rates = is_old_time(key) ? billed.find(item_of(key)) : billed.end();
    if (rates != billed.end() && rates->second.size() == 1 && !rates->second.contains(key.rate)) {
      key.rate = *rates->second.begin();
      if (is_charged(key.kind)) amounts.cost = amounts.quantity * key.rate.micros;
    }
    rated[key] += amounts;
  }
  std::erase_if(rated, [](const auto& entry) { return entry.second == Amounts{}; });
  return rated;
}

}  // namespace

Line Corrections::key_of(Line line) {
  if (!line.is_correction()) line.corrects = Day{month_of(line.day) / 1};
  line.day = {};
  line.department = line.reason = {};
  return line;
}

void Corrections::add(const Line& line, const Amounts& amounts) {
  if (line.kind == Kind::kWaiting) return;
  const auto entry = differences_.try_emplace(key_of(line)).first;
  entry->second += amounts;
  if (entry->second == Amounts{}) differences_.erase(entry);
}

void Corrections::add_billed(const Line& line, const Amounts& amounts, bool no_rows) {
  add(line, -amounts);
  if (!no_rows || !line.job || line.is_correction() || line.kind == Kind::kWaiting) return;
  const auto start = site_.zone.start_of(line.day);
  auto& days = billed_days_.try_emplace(run_of(key_of(line)), kNoTime).first->second;
  days = days.with({start, start});
}

void Corrections::add_current(const Line& line, const Amounts& amounts) { add(line, amounts); }

void Corrections::saw(const SacctRow& run) {
  const auto edge = [&](Time time, Time otherwise) {
    return !run.held.empty() && site_.may_be_cut_at(time) ? time : otherwise;
  };
  const Interval known{edge(run.held.from, kAllTime.from), edge(run.held.to, kAllTime.to)};
  if (!seen_.empty()) {
    auto& last = seen_.back();
    if (last.job == run.job && last.cluster == run.cluster && last.submit == run.submit &&
        last.known.to >= run.held.from) {
      last.known.to = known.to;
      return;
    }
  }
  seen_.push_back({run.job, run.cluster, run.submit, known});
}

bool Corrections::is_absent(const Line& key) const {
  if (!key.job) return false;
  const auto days = billed_days_.find(run_of(key));
  const auto first = std::ranges::lower_bound(seen_, key.job, {}, &Seen::job);
  return std::none_of(
      first, std::ranges::upper_bound(seen_, key.job, {}, &Seen::job), [&](const Seen& run) {
        // One export can have a column that another lacks.
        return (run.cluster == key.cluster || run.cluster == Name{} || key.cluster == Name{}) &&
               (run.submit == key.submit || run.submit == Time{} || key.submit == Time{}) &&
               (days == billed_days_.end() ||
                (run.known.from < days->second.from + kDay && run.known.to > days->second.to));
      });
}

LineSums Corrections::lines(Interval checked, bool all_machines,
                            const CreditReason& credit_reason) const {
  const auto day = site_.zone.day_of(checked.to);
  const auto differences = at_billed_rates(differences_, site_.zone.day_of(checked.from));
  std::set<JobRef> of_no_cluster;
  std::set<std::pair<Name, Day>> partly_absent;  // accounts and their months
  for (const auto& [key, amounts] : differences) {
    if (is_absent(key)) partly_absent.emplace(key.account, key.corrects);
    // What an absent run took of a machine would seem to be left over.
    if (key.cloud != Name{} && is_absent(key)) all_machines = false;
    if (key.cluster == Name{}) of_no_cluster.insert(key.job);
  }

  std::unordered_map<Line, Debt, LineHash> debts;
  for (const auto& [key, amounts] : differences) {
    if (key.kind == Kind::kRounding) continue;
    if (is_absent(key) || (!key.job && !key.is_money_alone() && !all_machines)) continue;
    auto& debt = debts[{.job = key.job,
                        .cluster = of_no_cluster.contains(key.job) ? Name{} : key.cluster,
                        .account = key.account,
                        .user = key.user,
                        .corrects = key.corrects,
                        .kind = key.is_money_alone() ? Kind::kCredit : Kind::kUnknown}];
    debt.lines.push_back(key);
    debt.sum.cost += amounts.cost;
    if (!is_charged(key.kind)) continue;
    debt.sum += {.gpu_time = amounts.gpu_time, .quantity = amounts.quantity};
  }

  LineSums lines;
  const auto correct = [&](Line line, std::string_view reason) {
    const auto& amounts = differences.at(line);
    line.day = day;
    line.reason = site_.names.of(reason);
    lines[line] = amounts;
  };
  std::set<std::pair<Name, Day>> corrected;
  for (const auto& [payer, debt] : debts) {
    // Late samples move time from unknown to used, which changes nobody's bill.
    const bool of_site = !payer.job && payer.account == Name{};
    if (!of_site && debt.sum.cost == 0 && debt.sum.gpu_time == 0) continue;
    const auto of_credits = credit_reason(debt.lines);
    if (!of_credits) continue;
    const auto reason = of_credits->empty() ? plain_reason(debt, differences) : *of_credits;
    for (const auto& line : debt.lines) correct(line, reason);
    if (payer.job && !payer.is_money_alone()) corrected.emplace(payer.account, payer.corrects);
  }
  // A month's service units are rounded once, so their rounding changes when they do.
  for (const auto& [key, amounts] : differences) {
    const std::pair whose(key.account, key.corrects);
    if (key.kind == Kind::kRounding && corrected.contains(whose) && !partly_absent.contains(whose))
      correct(key, "its service units are rounded anew");
  }
  return lines;
}

}  // namespace capacity::billing
