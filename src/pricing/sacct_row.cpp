#include "pricing/sacct_row.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "pricing/resizes.h"
#include "pricing/sacct_values.h"

namespace capacity::billing {
namespace {

bool same_run(const SacctRow& a, const SacctRow& b) {
  if (a.cluster != b.cluster && a.cluster != Name{} && b.cluster != Name{}) return false;
  if (a.submit != Time{} && a.submit == b.submit) return true;
  if (are_two_sizes(a, b)) return false;
  // The start also matches up copies whose Submit is missing, or falls in autumn's repeated hour.
  if (a.dated && b.dated) return a.started && b.started && a.held.from == b.held.from;
  if (a.submit != Time{} && b.submit != Time{}) return false;
  if (a.started != b.started) return false;
  const auto elapsed = [](const SacctRow& run) { return run.held.length() - run.suspended; };
  const auto may_become = [&](const SacctRow& early, const SacctRow& late) {
    return early.open && (!late.more_to_come || elapsed(early) <= elapsed(late));
  };
  return may_become(a, b) || may_become(b, a) || elapsed(a) == elapsed(b);
}

bool has_no_times(const SacctRow& run) { return !run.dated && run.submit == Time{}; }

// sacct prints no run twice, so rows of one dump are two runs even if nothing tells them apart.
bool are_two_runs(const SacctRow& a, const SacctRow& b) {
  return a.dump == b.dump && a.dump != 0 && has_no_times(a) && has_no_times(b) &&
         (a.more_to_come || b.more_to_come || (!a.open && !b.open));
}

// Says so where rows with no times may have been taken for too many runs, or for too few.
void warn_of_guesses(const std::vector<std::vector<SacctRow>>& groups, Problems& problems) {
  const auto warn = [&](std::string_view what) {
    problems.warn("jobs with no times",
                  fmt::format("job {} has {}; add Start to sacct's -o to be sure",
                              format_job(groups.front().front().job), what));
  };
  const SacctRow* last = nullptr;
  for (const auto& copies : groups) {
    const auto& run = copies.front();
    if (!run.started || std::ranges::none_of(copies, has_no_times)) continue;
    if (last != nullptr && !last->more_to_come && !run.more_to_come && same_run(*last, run))
      return warn("equal rows with no times in one export, which are billed as separate runs");
    const auto has_fewer = [&](const std::vector<SacctRow>& other) {
      return other.front().started && other.size() < copies.size();
    };
    if (run.more_to_come && std::ranges::all_of(copies, has_no_times) &&
        std::ranges::any_of(groups, has_fewer)) {
      return warn("equal rows with no times in two exports, which are billed as one run");
    }
    last = &run;
  }
}

// A spreadsheet can save job 101 as "101.0", and its step 0 as "101".
void drop_steps(std::vector<SacctRow>& rows) {
  std::erase_if(rows, [](const SacctRow& run) { return run.step; });
  const auto is_owned = [](const SacctRow& run) {
    return run.user != Name{} || run.partition != Name{};
  };
  const auto rank = [&](const SacctRow& run) { return std::pair(is_owned(run), !run.pointed); };
  if (std::ranges::all_of(rows, [&](const SacctRow& run) { return rank(run) == rank(rows[0]); }))
    return;
  std::map<std::uint32_t, std::pair<bool, bool>> best;
  for (const auto& run : rows) best[run.dump] = std::max(best[run.dump], rank(run));
  std::erase_if(rows,
                [&](const SacctRow& run) { return run.dump != 0 && rank(run) < best[run.dump]; });
}

// Earliest first, then longest, then the copy with the most columns. Everything else only breaks
// ties.
auto copy_order(const SacctRow& run, const Names& names) {
  const auto lacks = [](Name name) { return static_cast<int>(name == Name{}); };
  const int missing = lacks(run.cluster) + lacks(run.account) + lacks(run.user) +
                      lacks(run.partition) + lacks(run.qos) +
                      static_cast<int>(run.submit == Time{}) + static_cast<int>(run.raw == JobId{});
  const auto text = [&](Name name) { return std::string_view(names[name]); };
  return std::tuple(!run.dated, run.held.from, -run.held.length(), missing, run.submit, run.open,
                    -static_cast<int>(run.state), text(run.cluster), text(run.account),
                    text(run.user), text(run.partition), text(run.gres), -run.suspended, -run.limit,
                    run.requested_gpus, run.cpus, run.memory_mb, run.node_count, text(run.nodes),
                    text(run.qos), -std::int64_t{run.billing}, run.more_to_come);
}

// A job can be requeued many thousand times, so a row is compared only with those that share a
// time.
std::vector<std::vector<SacctRow>> group_copies(const std::vector<SacctRow>& rows) {
  std::vector<std::vector<SacctRow>> groups;
  std::set<std::pair<Time, std::size_t>> by_time;
  const auto group_of = [&](const SacctRow& row) {
    const auto fits = [&](const std::vector<SacctRow>& copies) {
      const auto is_another = [&](const SacctRow& copy) { return are_two_runs(copy, row); };
      return (row.dated || std::ranges::none_of(copies, is_another)) &&
             (same_run(copies.front(), row) || same_run(copies.back(), row));
    };
    if (!row.dated)
      return static_cast<std::size_t>(std::ranges::find_if(groups, fits) - groups.begin());
    for (const auto time : {row.submit, row.held.from}) {
      for (auto at = by_time.lower_bound({time, 0}); at != by_time.end() && at->first == time;
           ++at) {
        if (fits(groups[at->second])) return at->second;
      }
    }
    return groups.size();
  };
  for (const auto& row : rows) {
    const auto group = group_of(row);
    (group == groups.size() ? groups.emplace_back() : groups[group]).push_back(row);
    if (row.submit != Time{}) by_time.emplace(row.submit, group);
    by_time.emplace(row.held.from, group);
  }
  return groups;
}

// A later dump replaces an earlier one: a run that waits may start, Slurm resets the start once
// the nodes are up, and the fix for a runaway shortens it.
void drop_outdated(std::vector<SacctRow>& copies) {
  const auto progress = [](const SacctRow& run) {
    const bool over = run.state != RowState::kRunning && run.state != RowState::kPending;
    return std::tuple(over, run.started, run.dated, over ? Time::max() : run.held.to);
  };
  const auto best = *std::ranges::max_element(copies, {}, progress);
  // Every zone's midnight is on a quarter of an hour, and few true starts are.
  const bool looks_cut = to_epoch(best.held.from) % 900 == 0;
  std::vector<SacctRow> current;
  for (auto run : copies) {
    if (progress(run) < progress(best)) {
      // What lies before a start that --truncate printed is a part of the run, and not outdated.
      if (!run.started || !run.dated || run.held.from >= best.held.from || (run.open && !looks_cut))
        continue;
      run.held.to = std::min(run.held.to, best.held.from);
      run.suspended = std::min<SacctRow::Span>(run.suspended, run.held.length());
    }
    current.push_back(run);
  }
  copies = std::move(current);
}

// The union of the copies' times: --truncate prints another part of a run in each period.
void append_union(const std::vector<SacctRow>& copies, std::vector<SacctRow>& runs,
                  const Names& names, Problems& problems) {
  const auto last =
      std::ranges::max_element(copies, {}, [](const SacctRow& r) { return r.held.to; });
  const auto first = runs.size();
  for (auto copy : copies) {
    copy.state = last->state;
    copy.resized = last->resized;
    if (runs.size() > first) {
      const auto& kept = runs.back();
      if (copy.held.to <= kept.held.to || !copy.started) {
        if (copy.started && contradict(copy, kept, names)) {
          problems.warn("jobs whose copies differ",
                        fmt::format("job {} is in the input twice, with another account, user or "
                                    "GPUs; it is billed once",
                                    format_job(copy.job)));
        }
        continue;
      }
      copy.held.from = std::max(copy.held.from, kept.held.to);
      copy.suspended = std::min<SacctRow::Span>(copy.suspended, copy.held.length());
    }
    runs.push_back(copy);
  }
}

}  // namespace

std::string format_job(JobRef job) {
  if (!job) return "";
  if (job.form == JobRef::Form::kPlain) return std::to_string(job.id);
  return fmt::format("{}{}{}", job.id, job.form == JobRef::Form::kTask ? '_' : '+', job.index);
}

bool contradict(const SacctRow& a, const SacctRow& b, const Names& names) {
  const auto differ = [](Name x, Name y) { return x != y && x != Name{} && y != Name{}; };
  // Text and JSON list the same GPUs in different orders.
  return differ(a.account, b.account) || differ(a.user, b.user) ||
         (a.gres != b.gres &&
          !std::ranges::is_permutation(list_gres(names[a.gres]), list_gres(names[b.gres])));
}

void merge_copies(std::vector<SacctRow>& rows, const Names& names, Problems& problems) {
  if (rows.empty() || (rows.size() == 1 && !rows.front().step)) return;
  const auto job = rows.front().job;
  const bool pointed = std::ranges::all_of(rows, &SacctRow::pointed);
  drop_steps(rows);
  if (rows.empty() && pointed) {
    problems.warn("steps with no job",
                  fmt::format("job {0} has steps in the input but no row of its own, or a "
                              "spreadsheet saved its id as {0}.0; it is not billed, so give sacct "
                              "-X's output as it is",
                              format_job(job)));
  } else if (rows.empty()) {
    problems.warn("steps with no job",
                  fmt::format("job {} has steps in the input but no row of its own, and steps are "
                              "never billed; export the job's row too (sacct -X)",
                              format_job(job)));
  }
  if (rows.size() < 2) return;

  std::ranges::sort(rows, {}, [&](const SacctRow& run) { return copy_order(run, names); });
  auto groups = group_copies(rows);
  warn_of_guesses(groups, problems);
  rows.clear();
  for (auto& copies : groups) {
    drop_outdated(copies);
    append_union(copies, rows, names, problems);
  }
  join_sizes(rows, problems);
}

}  // namespace capacity::billing
