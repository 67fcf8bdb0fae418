#include <algorithm>
#include <limits>
#include <new>
#include <tuple>

#include "base/stamp.h"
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

// Slurm's numbers for "no value" and "infinite" come through as they are, or as a date in 2106.
bool is_no_value(Time time) { return std::chrono::abs(time - from_epoch(UINT32_MAX)) < kDay; }

// Nearly every time is as sacct prints it, and this is all that is done for those.
inline bool read_usual_moment(std::string_view text, const Zone& zone, LocalTimeReader& reader,
                              Moment& moment) {
  if (text.empty()) return true;
  const auto local = reader.read_or_none(text);
  if (local == LocalTimeReader::kNone || is_no_value(as_utc(local))) return false;
  // Made in place, since copying a result that was only just stored stalls the processor.
  return (new (&moment) Moment(zone.read(local)))->has_value();
}

Result<> read_moment(const Fields& fields, Column column, const Zone& zone, Moment& moment) {
  const auto text = fields[column];
  std::optional<LocalTime> local;
  auto time = parse_epoch(text);
  if (!time) {
    if (is_word(text, {"unknown", "none", "0", "0.0"})) return {};
    // A date alone is a time that was cut short.
    if (const auto stamp = parse_stamp(text); stamp && stamp->has_clock) {
      time = stamp->time();
      if (!time) local = stamp->local;
    }
  }
  const auto roughly = local ? as_utc(*local) : time.value_or(kAllTime.to);
  if (is_no_value(roughly)) return {};
  if (!kAllTime.contains(roughly)) {
    return bad_value(fields, column,
                     "a time like 2027-01-31T09:00:00, or epoch seconds; export again with "
                     "SLURM_TIME_FORMAT=%s");
  }
  moment = local ? zone.read(*local) : Zone::Readings{roughly, roughly};
  if (moment) return {};
  return bad_value(fields, column, "a time in " + zone.name() + "; name the zone with --timezone");
}

// A limit is whole minutes, so "10-00:00:+" has lost nothing.
std::optional<Seconds> read_limit(std::string_view text) {
  if (!text.ends_with('+')) return read_clock(text);
  const auto minutes = text.find(':');
  if (minutes == std::string_view::npos || minutes + 3 >= text.size()) return std::nullopt;
  return read_clock(std::string(text.substr(0, minutes + 3)) + ":00");
}

// A plain number of `unit`s.
inline std::optional<Seconds> read_raw_duration(std::string_view text, Seconds unit) {
  std::uint32_t count = 0;
  if (!take_number(text, count) || !(text.empty() || without_point(text).empty()) ||
      count * unit > SacctRow::Span::max()) {
    return std::nullopt;
  }
  return count * unit;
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
    printed.suspended = same_text(text, "00:00:00") ? 0s : read_clock(text);
    if (!printed.suspended) return bad_value(fields, Column::kSuspended, kClock);
  }
  const auto column =
      fields[Column::kTimelimitRaw].empty() ? Column::kTimelimit : Column::kTimelimitRaw;
  const auto text = fields[column];
  printed.limit = column == Column::kTimelimit ? read_limit(text) : read_raw_duration(text, 1min);
  // A number too large to read stands for no limit.
  if (printed.limit ||
      is_word(text, {"", "unlimited", "partition_limit", "partition+", "invalid"}) ||
      (column == Column::kTimelimitRaw && parse_count(without_point(text)))) {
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
  for (const auto& [column, reader, moment] :
       {std::tuple(Column::kSubmit, &submits_, &printed.submit),
        std::tuple(Column::kStart, &starts_, &printed.start),
        std::tuple(Column::kEnd, &ends_, &printed.end)}) {
    if (read_usual_moment(fields[column], options_.zone, *reader, *moment)) continue;
    if (auto read = read_moment(fields, column, options_.zone, *moment); !read) return read;
  }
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
  // Slurm can give a job that was cancelled while it waited its End for a Start.
  const bool held_nothing =
      fields[Column::kAllocTres].empty() &&
      (printed.elapsed ? printed.elapsed == 0s
                       : printed.end && fields[Column::kStart] == fields[Column::kEnd]);
  // --truncate gives a job that never started a Start, so the state comes first.
  run.started = run.state != RowState::kPending && !no_start && !held_nothing;
  if (run.started) return place_started(printed, options_, record);
  const auto until = printed.end ? printed.end->earliest : options_.dumped.value_or(run.submit);
  run.held = {until, until};
  run.suspended = {};
  return {};
}

}  // namespace capacity::billing
