#include "scapacity/table.h"

#include <fmt/chrono.h>
#include <algorithm>

#include "capacity/text.h"
#include "scapacity/colour.h"

namespace capacity::cli {

void Table::add(Row row) {
  for (auto& cell : row) cell = cell.empty() ? "-" : one_line(cell, 1000);
  rows_.push_back(std::move(row));
}

std::string Table::text() const {
  std::vector<std::size_t> widths(rows_.front().size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths.at(i), row[i].size());
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i + 1 < row.size(); ++i)
      line += fmt::format("{:{}}  ", row[i], widths[i]);
    line += row.back();
    text += (text.empty() ? coloured(line, Colour::kBold) : line) + '\n';
  }
  return text;
}

std::string local_time(Time time) {
  return fmt::format("{:%FT%T}", fmt::localtime(static_cast<std::time_t>(to_epoch(time))));
}

}  // namespace capacity::cli
