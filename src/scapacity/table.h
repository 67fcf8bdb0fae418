#pragma once

#include <string>
#include <vector>

#include "capacity/time.h"

namespace capacity::cli {

// Columns for people to read. An empty cell shows as "-", so that the columns can be counted.
class Table {
 public:
  using Row = std::vector<std::string>;

  explicit Table(Row headings) : rows_{std::move(headings)} {}
  void add(Row row);
  bool empty() const { return rows_.size() == 1; }
  std::string text() const;

 private:
  std::vector<Row> rows_;
};

// "2027-01-31T09:00:00" in the reader's time zone, as Slurm's commands print it.
std::string local_time(Time time);

}  // namespace capacity::cli
