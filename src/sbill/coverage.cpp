#include "sbill/coverage.h"

#include <cmath>

#include "capacity/text.h"

namespace capacity::billing {
namespace {

// People end an export at 23:59.
constexpr Seconds kSlackAtEnd = 1min;
constexpr Seconds kGapToMention = 3 * kDay;
constexpr Seconds kGapToRefuse = 7 * kDay;
constexpr std::size_t kDaysToJudge = 5;
// How unlikely a gap must be, if the hours in which jobs start were spread at random.
constexpr double kChanceToMention = 1e-3;
constexpr double kChanceToRefuse = 1e-6;

}  // namespace

Coverage::Coverage(Month month, const Zone& zone)
    : zone_(zone),
      month_(zone.span_of(month)),
      since_last_month_(month_.with(zone.span_of(month - std::chrono::months{1}))) {}

void Coverage::add_row(const SacctRow& row) {
  if (row.step || !row.started || !row.dated) return;
  auto& cluster = clusters_[row.cluster];
  cluster.is_expected = cluster.is_expected || !row.held.within(since_last_month_).empty();
  if (row.age > 0) return;
  cluster.is_in_input = true;
  cluster.is_spanned = cluster.is_spanned || row.held.within(month_) == month_;
  starts_ = starts_.with({row.held.from, row.held.from});
  if (month_.contains(row.held.from))
    cluster.hours.insert(std::chrono::floor<std::chrono::hours>(row.held.from));
}

void Coverage::add_run(const SacctRow& run) {
  if (!run.started) return;
  if (run.state == RowState::kRunning && run.held.to >= month_.from &&
      run.held.to + kSlackAtEnd < month_.to) {
    unfinished_[{run.job, run.cluster}] = run.held.to;
  } else if (!unfinished_.empty()) {
    unfinished_.erase({run.job, run.cluster});
  }
}

std::optional<Coverage::Doubt> Coverage::gap_in(const Cluster& cluster,
                                                const std::string& whose) const {
  Interval gap{month_.from, month_.from};
  auto since = month_.from;
  std::set<Day> days;
  const auto reach = [&](Time time) {
    if (time - since > gap.length()) gap = {since, time};
    since = time + 1h;
  };
  for (const auto hour : cluster.hours) {
    reach(hour);
    days.insert(zone_.day_of(hour));
  }
  reach(month_.to);
  const auto count = static_cast<double>(cluster.hours.size());
  const double rest = 1 - std::chrono::duration<double>(gap.length()) / month_.length();
  const double chance = (count + 1) * std::pow(rest, count);
  if (gap.length() < kGapToMention || chance > kChanceToMention) return std::nullopt;
  return Doubt{
      fmt::format("no job{} starts from {} to {}, though many do in the rest of the month", whose,
                  zone_.format(gap.from).substr(0, 16), zone_.format(gap.to).substr(0, 16)),
      gap.length() >= kGapToRefuse && days.size() >= kDaysToJudge && chance < kChanceToRefuse};
}

std::vector<Coverage::Doubt> Coverage::doubts(const Names& names, bool is_one_export) const {
  std::vector<Doubt> found;
  if (!unfinished_.empty()) {
    const auto& [job, time] = *unfinished_.begin();
    found.push_back(
        {fmt::format(
             "job {} is last seen running at {}{}, so its export ends before the "
             "month does",
             format_job(job.first), zone_.format(time),
             unfinished_.size() > 1 ? fmt::format(", as are {} more", unfinished_.size() - 1) : ""),
         true});
  }

  // Where some rows name no cluster, the clusters cannot be judged apart.
  std::map<Name, Cluster> expected;
  for (const auto& [name, cluster] : clusters_) {
    if (!cluster.is_expected) continue;
    auto& sum = expected[clusters_.contains({}) ? Name{} : name];
    sum.is_in_input = sum.is_in_input || cluster.is_in_input;
    sum.is_spanned = sum.is_spanned || cluster.is_spanned;
    sum.hours.insert(cluster.hours.begin(), cluster.hours.end());
  }
  if (expected.empty()) expected[{}].is_in_input = true;
  const bool reaches_across =
      is_one_export && starts_.from < month_.to && starts_.to >= month_.from;
  for (const auto& [name, cluster] : expected) {
    const auto whose = expected.size() > 1 ? " of cluster " + one_line(names[name], 100) : "";
    if (cluster.hours.empty()) {
      found.push_back({fmt::format("no job{} starts in the month", whose),
                       !cluster.is_spanned && !(reaches_across && cluster.is_in_input)});
    } else if (auto gap = gap_in(cluster, whose)) {
      found.push_back(std::move(*gap));
    }
  }
  return found;
}

}  // namespace capacity::billing
