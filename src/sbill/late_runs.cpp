#include "sbill/late_runs.h"

#include <algorithm>

namespace capacity::billing {

// One export can have a column that another lacks, or only a part of the run.
bool LateRuns::Suspect::is(const SacctRow& row) const {
  return (cluster == row.cluster || cluster == Name{} || row.cluster == Name{}) &&
         ((submit != Time{} && submit == row.submit) || !held.within(row.held).empty());
}

void LateRuns::weigh(const std::vector<SacctRow>& rows) {
  for (const auto& row : rows) {
    if (row.age > 0 || row.step || !row.started || !row.dated || row.held.within(too_old_).empty())
      continue;
    const Suspect suspect{row.job, row.cluster, row.submit, row.held};
    const auto was_kept = [&](const SacctRow& other) { return other.age > 0 && suspect.is(other); };
    if (std::ranges::none_of(rows, was_kept)) suspects_.push_back(suspect);
  }
}

Month LateRuns::first_month_of(const Suspect& suspect) const {
  return month_of(site_.zone.day_of(suspect.held.within(too_old_).from));
}

Result<> LateRuns::clear_those_of(const Archive& archive, Month month) {
  bool can_tell = archive.may_read(month);
  if (can_tell) {
    const auto closing = archive.closing(month);
    if (!closing) return tl::unexpected(closing.error());
    can_tell = closing->has_evidence();
  }
  if (!can_tell) {
    const auto end = site_.zone.span_of(month).to;
    for (auto& suspect : suspects_) suspect.is_cleared |= suspect.held.from < end;
    return {};
  }
  return archive.read_rows(month, site_.names, [&](const SacctRow& row) {
    for (auto at = std::ranges::lower_bound(suspects_, row.job, {}, &Suspect::job);
         at != suspects_.end() && at->job == row.job; ++at)
      at->is_cleared |= at->is(row);
  });
}

Result<> LateRuns::warn(const Archive& archive, Interval closed) {
  if (suspects_.empty()) return {};
  const auto& zone = site_.zone;
  const auto start = [](const Suspect& suspect) { return suspect.held.from; };
  // A run that came late, but in time, was kept by the month that corrected it.
  for (auto month = first_month_of(std::ranges::min(suspects_, {}, start));
       !suspects_.empty() && too_old_.contains(zone.span_of(month).from);
       month += std::chrono::months{1}) {
    if (auto cleared = clear_those_of(archive, month); !cleared) return cleared;
    std::erase_if(suspects_, [](const Suspect& suspect) { return suspect.is_cleared; });
  }
  const auto first_open = month_of(zone.day_of(closed.to));
  for (const auto& suspect : suspects_) {
    const auto month = first_month_of(suspect);
    site_.problems.warn(
        "jobs that came too late",
        fmt::format("job {} ran in {}, which was closed without it and is no longer checked for "
                    "changes; to bill that time, set billing.correction_months to at least {}",
                    format_job(suspect.job), format_month(month), (first_open - month).count()));
  }
  return {};
}

}  // namespace capacity::billing
