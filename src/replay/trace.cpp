#include "replay/trace.h"

#include <array>

#include "capacity/text.h"

namespace capacity::model {
namespace {

constexpr std::int64_t kLargestCount = 1'000'000;

enum TraceColumn {
  kJobId,
  kUser,
  kState,
  kGpus,
  kCpus,
  kNodes,
  kSubmit,
  kDuration,
  kLimit,
  kDeadline,
  kAtRisk
};
constexpr std::array<CsvColumn, 11> kTraceColumns{{
    {"job_id"},
    {"user"},
    {"state"},
    {"gpus"},
    {"cpus"},
    {"nodes"},
    {"submit_s", CsvColumn::Role::kKey},
    {"duration_s", CsvColumn::Role::kKey},
    {"limit_s", CsvColumn::Role::kOptional},
    {"deadline_s", CsvColumn::Role::kOptional},
    {"resumable_s", CsvColumn::Role::kOptional},
}};

Result<PastJob> read_job(const CsvRow& row) {
  std::array<std::int64_t, kTraceColumns.size()> numbers{};
  for (std::size_t column = kGpus; column < numbers.size(); ++column) {
    if (column >= kLimit && row.cells[column].empty()) continue;
    const auto number =
        row.count(column, column < kSubmit ? kLargestCount : kLongestDuration.count());
    if (!number) return tl::unexpected(number.error());
    numbers[column] = *number;
  }
  const auto state = lower(row.cells[kState]);
  if (state != "pass" && state != "killed" && state != "failed") {
    return fail("state is '{}'; write Pass, Killed or Failed", one_line(row.cells[kState], 40));
  }
  PastJob job{.label = row.cells[kJobId],
              .user = row.cells[kUser],
              .submit = kTraceStart + Seconds{numbers[kSubmit]},
              .runs_for = Seconds{numbers[kDuration]},
              .limit = std::chrono::ceil<std::chrono::minutes>(Seconds{numbers[kLimit]}),
              .gpus = numbers[kGpus],
              .cpus = numbers[kCpus],
              .nodes = numbers[kNodes],
              .failed = state == "failed"};
  if (!row.cells[kDeadline].empty()) job.deadline = kTraceStart + Seconds{numbers[kDeadline]};
  if (!row.cells[kAtRisk].empty()) job.resumable = Seconds{numbers[kAtRisk]};
  return job;
}

}  // namespace

bool is_trace(std::string_view text) { return has_csv_header(text, kTraceColumns); }

Result<std::vector<PastJob>> read_trace(const InputFile& file) {
  std::vector<PastJob> jobs;
  const auto add = [&](const CsvRow& row) {
    return read_job(row).map([&](PastJob job) { jobs.push_back(std::move(job)); });
  };
  return read_csv(file, kTraceColumns, add, {.most_rows = kMostPastJobs + 1}).map([&] {
    return std::move(jobs);
  });
}

}  // namespace capacity::model
