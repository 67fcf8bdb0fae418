#include "pricing/resizes.h"

#include <algorithm>
#include <tuple>

namespace capacity::billing {
namespace {

// A requeue dates the next run's Submit at most this long after the last run's End.
constexpr Seconds kRequeueLag = 5s;

auto size_of(const SacctRow& run) { return std::tuple(run.node_count, run.cpus, run.gres); }

bool is_resized(const SacctRow& run) { return run.resized || run.continues(); }

// --truncate prints a part of one row in each period.
bool are_one_row(const SacctRow& a, const SacctRow& b) {
  return a.submit == b.submit && (a.submit != Time{} || size_of(a) == size_of(b));
}

SacctRow* run_before(std::vector<SacctRow>& runs, std::size_t index) {
  const auto cluster = runs[index].cluster;
  while (index-- > 0) {
    auto& run = runs[index];
    const bool same = run.cluster == cluster || run.cluster == Name{} || cluster == Name{};
    if (same && run.started && run.dated) return &run;
  }
  return nullptr;
}

void follow(const SacctRow& last, SacctRow& run) {
  if (are_one_row(last, run)) {
    run.follows = last.continues();
    run.flaw = last.flaw;
  } else if (run.held.from <= last.held.to ? last.resized || run.continues()
                                           : last.resized && run.submit == last.held.to) {
    run.follows = true;
    // Slurm 22.05 goes on writing to this row when the job is requeued, with the new run's size.
    if (last.node_count > 0 && run.node_count >= last.node_count) run.flaw = Flaw::kOverwritten;
  } else if (last.continues() && !last.resized && run.submit == run.held.from &&
             run.submit > last.held.to + kRequeueLag) {
    // It also writes no row for the first size of the run after that.
    run.flaw = Flaw::kEarlierSizeMissing;
  }
  if (!is_resized(last) && !run.continues()) return;
  run.held.from = std::max(run.held.from, last.held.to);
  run.suspended = std::min<SacctRow::Span>(run.suspended, run.held.length());
}

}  // namespace

bool are_two_sizes(const SacctRow& a, const SacctRow& b) {
  if (!is_resized(a) && !is_resized(b)) return false;
  const bool both_say = a.submit != Time{} && b.submit != Time{};
  return both_say ? a.submit != b.submit : size_of(a) != size_of(b);
}

void join_sizes(std::vector<SacctRow>& runs, Problems& problems) {
  if (std::ranges::none_of(runs, is_resized)) return;
  std::ranges::stable_sort(runs, {}, [](const SacctRow& run) {
    return std::tuple(run.held.to, run.submit, !run.resized, -std::int64_t{run.node_count});
  });
  for (std::size_t i = 0; i < runs.size(); ++i) {
    auto& run = runs[i];
    if (run.resized && !run.dated) {
      problems.warn("resized jobs",
                    fmt::format("job {} changed size, and its later rows may count the earlier "
                                "time again; add Submit and Start to sacct's -o",
                                format_job(run.job)));
    }
    const auto* last = run.started && run.dated ? run_before(runs, i) : nullptr;
    if (last != nullptr) follow(*last, run);
  }
  for (auto i = runs.size(); i-- > 0;) {
    const auto& run = runs[i];
    auto* last = run.started && run.dated ? run_before(runs, i) : nullptr;
    if (last == nullptr || !last->resized || !(run.follows || are_one_row(*last, run))) continue;
    const bool tells = run.flaw != Flaw::kOverwritten && run.state != RowState::kResized;
    last->state = tells ? run.state : RowState::kEnded;
  }
}

}  // namespace capacity::billing
