#include <algorithm>
#include <limits>

#include "capacity/text.h"
#include "pricing/sacct_values.h"
#include "sacct/sacct_record.h"

namespace capacity::billing {
namespace {

using Moment = std::optional<Zone::Readings>;

struct Printed {
  Moment submit;
  Moment start;
  Moment end;
  std::optional<Seconds> elapsed;
  std::optional<Seconds> suspended;
  std::optional<Seconds> limit;
};

bool is_word(std::string_view text, std::initializer_list<std::string_view> words) {
  return contains(words, lower(text));
}

Result<> read_moment(const Fields& fields, Column column, const Zone& zone, LocalTimeReader& reader,
                     Moment& moment) {
  const auto text = fields[column];
  if (text.empty()) return {};
  if (const auto local = reader.read(text)) {
    moment = zone.read(*local);
    if (moment) return {};
    return bad_value(fields, column,
                     "a time in " + zone.name() + "; name the zone with --timezone");
  }
  // The long number is Slurm's own for "no value", which its JSON lets through.
  if (is_word(text, {"unknown", "none", "0", "4294967294"})) return {};
  // A shorter number is some other way to write a date, such as a spreadsheet's.
  auto epoch = text.size() == 9 || text.size() == 10 ? parse_count(text) : std::nullopt;
  if (!epoch) epoch = to_epoch(parse_time(text).value_or(kAllTime.to));
  if (!kAllTime.contains(from_epoch(*epoch))) {
    return bad_value(fields, column,
                     "a time like 2027-01-31T09:00:00, or epoch seconds; export again with "
                     "SLURM_TIME_FORMAT=%s");
  }
  moment = Zone::Readings{from_epoch(*epoch), from_epoch(*epoch)};
  return {};
}

Result<> read_durations(const Fields& fields, Printed& printed) {
  constexpr std::string_view kClock = "a duration like 1-12:00:00";
  if (const auto raw = fields[Column::kElapsedRaw]; !raw.empty()) {
    printed.elapsed = read_raw_duration(raw, 1s);
    if (!printed.elapsed) return bad_value(fields, Column::kElapsedRaw, "a number of seconds");
  } else if (const auto text = fields[Column::kElapsed]; !text.empty()) {
    printed.elapsed = read_clock(text);
    if (!printed.elapsed) return bad_value(fields, Column::kElapsed, kClock);
  }
  if (const auto text = fields[Column::kSuspended]; !text.empty()) {
    printed.suspended = read_clock(text);
    if (!printed.suspended) return bad_value(fields, Column::kSuspended, kClock);
  }
  const auto column =
      fields[Column::kTimelimitRaw].empty() ? Column::kTimelimit : Column::kTimelimitRaw;
  const auto text = fields[column];
  printed.limit = column == Column::kTimelimit ? read_clock(text) : read_raw_duration(text, 1min);
  // A number too large to read stands for no limit.
  if (printed.limit || is_word(text, {"", "unlimited", "partition_limit", "invalid"}) ||
      (column == Column::kTimelimitRaw && parse_count(text))) {
    return {};
  }
  return bad_value(fields, column, "a time limit");
}

// Both ends are printed, and so is the elapsed time, which no time zone can change.
void place_by_elapsed(const Printed& printed, const Zone& zone, Record& record) {
  auto& run = record.run;
  const auto length = *printed.elapsed + printed.suspended.value_or(0s);
  const auto [first_start, last_start] = *printed.start;
  const auto [first_end, last_end] = *printed.end;
  for (const auto start : {first_start, last_start}) {
    run.held = {start, start + length};
    if (run.held.to == first_end || run.held.to == last_end) return;
  }
  const auto gap = first_end - first_start - length;
  const bool was_suspended = !printed.suspended && gap > 0s;
  run.held = {first_start, first_start + length + (was_suspended ? gap : 0s)};
  if (was_suspended) run.suspended = std::chrono::duration_cast<SacctRow::Span>(gap);
  if (was_suspended && gap != 1h) return;
  record.doubt = fmt::format(
      "its Start and End are {} s apart in {} but it ran for {} s, which is what counts; check "
      "--timezone",
      (first_end - first_start).count(), zone.name(), length.count());
}

Result<> place_started(const Printed& printed, const SacctOptions& options, Record& record) {
  auto& run = record.run;
  const auto& [submit, start, end, elapsed, suspended, limit] = printed;
  if (start && end && elapsed) {
    place_by_elapsed(printed, options.zone, record);
  } else if (elapsed) {
    const auto length = *elapsed + run.suspended;
    const auto from = start ? start->earliest : end ? end->earliest - length : Time{};
    run.held = {from, from + length};
    run.dated = start || end;
  } else if (start && end) {
    run.held = {start->earliest, end->earliest >= start->earliest ? end->earliest : end->latest};
    if (run.held.to < run.held.from) return fail("its End is before its Start");
    if (start->earliest != start->latest || end->earliest != end->latest) {
      record.doubt = "a time in it occurs twice as the clocks go back; add ElapsedRaw to be sure";
    }
  } else {
    return fail("nothing says how long the job has run; add the column ElapsedRaw");
  }
  // A bill by day would otherwise have a line for each day since a wrong date.
  const auto began =
      run.dated && run.submit != Time{} ? std::min(run.submit, run.held.from) : run.held.from;
  if (run.held.to - began > kLongestDuration)
    return fail("its times are more than ten years apart, so one of them is wrong");
  run.suspended = std::min<SacctRow::Span>(run.suspended, run.held.length());
  if (run.dated || options.needs.dates.empty()) return {};
  return fail("it has no Start, which {} needs", options.needs.dates);
}

}  // namespace

Result<> RecordReader::read_times(const Fields& fields, Record& record) {
  Printed printed;
  const auto& zone = options_.zone;
  if (auto read = read_moment(fields, Column::kSubmit, zone, submits_, printed.submit); !read)
    return read;
  if (auto read = read_moment(fields, Column::kStart, zone, starts_, printed.start); !read)
    return read;
  if (auto read = read_moment(fields, Column::kEnd, zone, ends_, printed.end); !read) return read;
  if (auto read = read_durations(fields, printed); !read) return read;

  auto& run = record.run;
  if (printed.submit) run.submit = printed.submit->earliest;
  run.limit = printed.limit.value_or(0s);
  run.suspended = printed.suspended.value_or(0s);
  if (fields[Column::kState].empty() && !fields[Column::kEnd].empty() && !printed.end) {
    run.state = printed.start || printed.elapsed > 0s ? RowState::kRunning : RowState::kPending;
  }
  run.open = !printed.end && (run.state == RowState::kRunning || run.state == RowState::kPending);

  const bool no_start = !printed.start && !fields[Column::kStart].empty();
  if (no_start && printed.elapsed > 0s) {
    return bad_value(fields, Column::kStart, "possible for a job with elapsed time");
  }
  // --truncate gives a job that never started a Start, so the state comes first.
  run.started = run.state != RowState::kPending && !no_start;
  if (run.started) return place_started(printed, options_, record);
  const auto until = printed.end ? printed.end->earliest : options_.dumped.value_or(run.submit);
  run.held = {until, until};
  run.suspended = {};
  return {};
}

}  // namespace capacity::billing
