#include "replay/trace.h"

#include <algorithm>
#include <array>
#include <boost/tokenizer.hpp>

#include "capacity/text.h"

namespace capacity::model {
namespace {

using Cells = std::vector<std::string>;

constexpr std::size_t kMostTitleLines = 20;
constexpr std::size_t kLongestTraceLine = 64U << 10U;
constexpr std::int64_t kLargestCount = 1'000'000;

enum TraceColumn { kJobId, kUser, kSubmit, kDuration, kGpus, kCpus, kNodes, kState };
constexpr std::array<std::string_view, 8> kTraceColumns{"job_id", "user", "submit_s", "duration_s",
                                                        "gpus",   "cpus", "nodes",    "state"};

struct Header {
  std::size_t line = 0;
  char separator = ',';
  Cells names;
};

std::string_view take_line(std::string_view& text) {
  const auto line = text.substr(0, text.find_first_of("\r\n"));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  return line;
}

Cells cells_of(std::string_view line, char separator) {
  using Csv = boost::escaped_list_separator<char>;
  Cells cells;
  for (const auto& cell : boost::tokenizer<Csv, std::string_view::iterator>(
           line, Csv("", std::string(1, separator), "\""))) {
    cells.emplace_back(trim(cell));
  }
  return cells;
}

Cells column_names(std::string_view line, char separator) {
  auto names = cells_of(lower(line), separator);
  for (auto& name : names) {
    std::ranges::replace_if(
        name, [](char c) { return c == ' ' || c == '-'; }, '_');
  }
  return names;
}

// Leaves `text` at the line after the header.
std::optional<Header> take_header(std::string_view& text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  for (std::size_t number = 1; number <= kMostTitleLines + 1; ++number) {
    const auto line = take_line(text).substr(0, kLongestTraceLine);
    for (const char separator : {',', ';', '\t', '|'}) {
      auto names = column_names(line, separator);
      if (contains(names, kTraceColumns[kSubmit]) || contains(names, kTraceColumns[kDuration])) {
        return Header{number, separator, std::move(names)};
      }
    }
  }
  return std::nullopt;
}

Result<PastJob> read_row(const std::array<std::string, kTraceColumns.size()>& row) {
  std::array<std::int64_t, kTraceColumns.size()> numbers{};
  for (const auto column : {kSubmit, kDuration, kGpus, kCpus, kNodes}) {
    const auto most = column < kGpus ? kLongestDuration.count() : kLargestCount;
    const auto number = parse_count(row[column]);
    if (!number || *number > most) {
      return fail("{} is '{}'; write a whole number from 0 to {}, in digits alone",
                  kTraceColumns[column], one_line(row[column], 40), most);
    }
    numbers[column] = *number;
  }
  const auto state = lower(row[kState]);
  if (state != "pass" && state != "killed" && state != "failed") {
    return fail("state is '{}'; write Pass, Killed or Failed", one_line(row[kState], 40));
  }
  return PastJob{.label = row[kJobId],
                 .user = row[kUser],
                 .submit = kTraceStart + Seconds{numbers[kSubmit]},
                 .runs_for = Seconds{numbers[kDuration]},
                 .gpus = numbers[kGpus],
                 .cpus = numbers[kCpus],
                 .nodes = numbers[kNodes],
                 .failed = state == "failed"};
}

}  // namespace

bool is_trace(std::string_view text) { return take_header(text).has_value(); }

Result<std::vector<PastJob>> read_trace(const HistoryFile& file) {
  std::string_view text = file.text;
  const auto header = take_header(text).value_or(Header{});
  std::array<std::size_t, kTraceColumns.size()> places{};
  for (std::size_t column = 0; column < places.size(); ++column) {
    if (std::ranges::count(header.names, kTraceColumns[column]) != 1) {
      return fail("{}, line {}: the header must name the column {} once", file.name, header.line,
                  kTraceColumns[column]);
    }
    places[column] = static_cast<std::size_t>(
        std::ranges::find(header.names, kTraceColumns[column]) - header.names.begin());
  }
  const auto empty = [](const std::string& cell) { return cell.empty(); };
  std::vector<PastJob> jobs;
  for (auto number = header.line + 1; !text.empty() && jobs.size() <= kMostPastJobs; ++number) {
    const auto line = take_line(text);
    if (line.size() > kLongestTraceLine) {
      return fail("{}, line {}: it is longer than the limit of {} bytes", file.name, number,
                  kLongestTraceLine);
    }
    auto cells = cells_of(line, header.separator);
    if (std::ranges::all_of(cells, empty)) continue;
    while (cells.size() > header.names.size() && cells.back().empty()) cells.pop_back();
    if (cells.size() > header.names.size() || cells.size() <= std::ranges::max(places)) {
      return fail("{}, line {}: it has {}, and the header {}; correct or remove it", file.name,
                  number, counted(std::ssize(cells), "column"), header.names.size());
    }
    std::array<std::string, kTraceColumns.size()> row;
    for (std::size_t column = 0; column < row.size(); ++column) row[column] = cells[places[column]];
    auto job = read_row(row);
    // Files joined with cat have a header each.
    if (!job && column_names(line, header.separator) == header.names) continue;
    if (!job) return fail("{}, line {}: {}", file.name, number, job.error());
    jobs.push_back(std::move(*job));
  }
  return jobs;
}

}  // namespace capacity::model
