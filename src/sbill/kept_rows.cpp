#include "sbill/kept_rows.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace capacity::billing {
namespace {

bool can_be_kept(const SacctRow& row) { return !row.step && row.started && row.dated; }

// Two rows that each hold some of a run are both needed, and merge_copies joins them.
bool replaces(const SacctRow& newer, const SacctRow& older, const Site& site) {
  const bool same_cluster =
      newer.cluster == older.cluster || newer.cluster == Name{} || older.cluster == Name{};
  const bool same_run = newer.submit == Time{} || older.submit == Time{}
                            ? newer.held.from == older.held.from && newer.resized == older.resized
                            : newer.submit == older.submit;
  if (newer.age >= older.age || !can_be_kept(newer) || !same_cluster || !same_run) return false;
  if (newer.held.from > older.held.from) return false;
  const bool is_over = newer.state != RowState::kRunning;
  if (!is_over && older.state != RowState::kRunning) return false;
  return newer.held.to >= older.held.to || (is_over && !site.may_be_cut_at(newer.held.to));
}

auto facts_of(const SacctRow& row) {
  return std::tuple(row.submit, row.held.from, row.held.to, row.suspended, row.state,
                    row.cluster.value, row.account.value, row.user.value, row.partition.value,
                    row.qos.value, row.gres.value, row.cpus, row.memory_mb, row.node_count,
                    row.billing);
}

using Facts = decltype(facts_of({}));

bool is_replaced(const SacctRow& row) { return row.age == SacctRow::kReplaced; }

// An export that is given again holds no news, and must not undo what a later one has corrected. So
// a row of the input takes the place and the age of the kept rows that are just like it.
void backdate_repeats(std::vector<SacctRow>& rows) {
  struct Kept {
    std::uint8_t age;
    bool is_repeated = false;
  };
  std::map<Facts, Kept> kept;
  for (const auto& row : rows) {
    if (row.age == 0) continue;
    auto& age = kept.try_emplace(facts_of(row), Kept{row.age}).first->second.age;
    age = std::min(age, row.age);
  }
  std::vector<SacctRow> dated;
  for (auto row : rows) {
    if (row.age > 0) continue;
    if (const auto twin = kept.find(facts_of(row)); twin != kept.end() && can_be_kept(row)) {
      row.age = twin->second.age;
      twin->second.is_repeated = true;
    }
    dated.push_back(row);
  }
  std::ranges::copy_if(rows, std::back_inserter(dated), [&](const SacctRow& row) {
    return row.age > 0 && !kept.at(facts_of(row)).is_repeated;
  });
  rows = std::move(dated);
}

// Whether two rows of a run that has ended cannot both be true.
bool disagree(const SacctRow& newer, const SacctRow& older, const Site& site) {
  if (older.state == RowState::kRunning) return false;
  return newer.state != older.state || contradict(newer, older, site.names) ||
         (newer.held.to != older.held.to && !site.may_be_cut_at(older.held.to));
}

// Gives the age kReplaced to each of one job's rows that a newer row of the same run replaces.
// Returns whether the input has a run both as it was billed and otherwise.
bool mark_replaced(std::vector<SacctRow>& rows, const Site& site) {
  if (rows.size() < 2 || std::ranges::all_of(rows, [](const auto& row) { return row.age == 0; }))
    return false;
  std::set<Facts> given;
  for (const auto& row : rows) {
    if (row.age == 0) given.insert(facts_of(row));
  }
  // What sacct says now is never old.
  if (!site.options.inputs.empty()) backdate_repeats(rows);
  // A job can be requeued many thousand times, so a row is compared only with those of its time.
  std::multimap<Time, const SacctRow*> by_time;
  for (const auto& row : rows) by_time.insert({{row.submit, &row}, {row.held.from, &row}});
  const auto has_heir = [&](const SacctRow& row, const auto& is_wanted) {
    const auto at = [&](Time time) {
      const auto [first, last] = by_time.equal_range(time);
      return time != Time{} && std::any_of(first, last, [&](const auto& other) {
               return replaces(*other.second, row, site) && is_wanted(*other.second);
             });
    };
    return at(row.submit) || at(row.held.from);
  };
  bool is_in_doubt = false;
  auto marked = rows;
  for (auto& row : marked) {
    if (row.age == 0 || is_replaced(row) || !has_heir(row, [](const SacctRow&) { return true; }))
      continue;
    is_in_doubt = is_in_doubt ||
                  (given.contains(facts_of(row)) &&
                   !has_heir(row, [](const SacctRow& heir) { return heir.age > 0; }) &&
                   has_heir(row, [&](const SacctRow& heir) { return disagree(heir, row, site); }));
    row.age = SacctRow::kReplaced;
  }
  rows = std::move(marked);
  return is_in_doubt;
}

// The rows that count, and one of each that they have replaced.
void add_with_history(std::vector<SacctRow> rows, const Site& site, std::vector<SacctRow>& kept) {
  mark_replaced(rows, site);
  std::set<Facts> known;
  for (const auto& row : rows) {
    if (!is_replaced(row)) known.insert(facts_of(row));
  }
  for (const auto& row : rows) {
    if (!is_replaced(row) || known.insert(facts_of(row)).second) kept.push_back(row);
  }
}

}  // namespace

void drop_replaced(std::vector<SacctRow>& rows, Site& site) {
  if (rows.size() < 2) return;
  if (mark_replaced(rows, site)) {
    site.problems.warn(
        "jobs whose copies differ",
        fmt::format("job {} is in the input as it was billed, and also with another record, which "
                    "counts as a correction; leave out that record's export if it is the older one",
                    format_job(rows.front().job)));
  }
  std::erase_if(rows, is_replaced);
}

void keep_rows(std::vector<SacctRow> rows, Interval month, Interval checked, const Site& site,
               std::vector<SacctRow>& kept) {
  std::erase_if(rows, [](const SacctRow& row) { return !can_be_kept(row); });
  std::vector<Facts> known;
  for (const auto& row : rows) {
    if (row.age > 0) known.push_back(facts_of(row));
  }
  std::ranges::sort(known);
  const bool matters = std::ranges::any_of(rows, [&](const SacctRow& row) {
    const Interval held{row.held.from, std::max(row.held.to, row.held.from + 1s)};
    const bool is_news = row.age == 0 && !std::ranges::binary_search(known, facts_of(row));
    return !held.within(month).empty() || (is_news && !held.within(checked).empty());
  });
  if (matters) add_with_history(std::move(rows), site, kept);
}

Result<> add_kept_rows(Site& site, const Archive& archive, Month month,
                       const std::vector<SacctRow>& rows) {
  std::map<JobRef, std::vector<SacctRow>> jobs;
  for (const auto& row : rows) jobs[row.job].push_back(row);
  for (auto& [job, own] : jobs) {
    mark_replaced(own, site);
    std::erase_if(own, [](const SacctRow& row) {
      return !can_be_kept(row) || (row.age > 0 && !is_replaced(row));
    });
  }
  std::erase_if(jobs, [](const auto& entry) {
    return std::ranges::none_of(entry.second, [](const SacctRow& row) { return row.age == 0; });
  });
  if (jobs.empty()) return {};
  std::vector<SacctRow> kept;
  auto read = archive.read_rows(month, site.names, [&](SacctRow row) {
    row.age = std::max<std::uint8_t>(row.age, 1);
    const auto job = jobs.find(row.job);
    (job == jobs.end() ? kept : job->second).push_back(row);
  });
  if (!read) return read;
  for (auto& [job, own] : jobs) add_with_history(std::move(own), site, kept);
  return archive.write_rows(month, kept, site.names);
}

}  // namespace capacity::billing
