#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/result.h"

struct csv_parser;

namespace capacity {

constexpr std::size_t kLongestCsvRecord = 1U << 20U;

// Gives the next bytes of an input, which last until the next call. None means its end.
using Blocks = std::function<Result<std::string_view>()>;

// Divides bytes into records, and those into cells.
class CsvRecords {
 public:
  // `start` begins on `line`, and is followed by what `more` gives.
  CsvRecords(std::string_view start, Blocks more, char separator, std::int64_t line);

  // Moves to the next record. False at the end of the input.
  Result<bool> next();

  std::int64_t line() const { return first_line_; }
  std::size_t size() const { return ends_.size(); }
  // Without its quotes, or any space around it.
  std::string_view operator[](std::size_t cell) const;

 private:
  static void add_cell(void* bytes, std::size_t size, void* self) noexcept;
  static void end_record(int terminator, void* self) noexcept;

  std::string_view take_line();
  Result<> parse(std::string_view bytes);

  std::shared_ptr<csv_parser> parser_;
  Blocks more_;
  std::string_view block_;
  std::size_t to_newline_ = 0;  // no newline comes before this place in the block
  bool after_return_ = false;
  std::int64_t line_;
  std::int64_t first_line_;
  bool ended_ = false;
  std::string cells_;
  std::vector<std::size_t> ends_;  // of the cells
};

}  // namespace capacity
