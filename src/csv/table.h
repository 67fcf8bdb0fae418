#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/money.h"
#include "capacity/result.h"

// Tables with named columns, as programs write them and as spreadsheets save them.
namespace capacity {

struct InputFile {
  std::string name;
  std::string text;
};

// Names are compared as plain_name() gives them.
struct CsvColumn {
  // The first line that names a key column is the header. Keys are required too.
  enum class Role { kKey, kRequired, kOptional };
  std::string_view name;
  Role role = Role::kRequired;
  std::string_view other_names;  // divided by '|'; they count only if the header lacks `name`
};
using CsvColumns = std::span<const CsvColumn>;

// In lower case, with no spaces, line breaks, underscores or hyphens.
std::string plain_name(std::string_view name);

// One row. A column is known by its place among those that were asked for.
struct CsvRow {
  CsvColumns columns;
  char separator = ',';
  std::vector<bool> present;               // in the header
  std::vector<std::string> other_columns;  // the header's other names, as it spells them
  std::vector<std::string> cells;          // trimmed; empty for a column that is not present
  std::int64_t line = 0;                   // on which the row begins
  bool complete = true;                    // else it ends before the header's last name

  bool has(std::size_t column) const { return present[column]; }
  Result<std::int64_t> count(std::size_t column, std::int64_t most) const;
  // A price, which is never negative.
  Result<Money> money(std::size_t column) const;
};

using CsvVisitor = std::function<Result<>(const CsvRow&)>;

struct CsvOptions {
  std::size_t most_rows = std::numeric_limits<std::size_t>::max();  // after which reading stops
  // Called for each header, with a row of empty cells. Files joined with cat have one each.
  CsvVisitor check_header;
};

bool has_csv_header(std::string_view text, CsvColumns columns);

// These hold one row at a time. An error, also one from a visitor, names the file and the line.
Result<> read_csv(const InputFile& file, CsvColumns columns, const CsvVisitor& take,
                  const CsvOptions& options = {});
// The file may be gzipped, and "-" is standard input.
Result<> read_csv_file(const std::filesystem::path& path, CsvColumns columns,
                       const CsvVisitor& take, const CsvOptions& options = {});

}  // namespace capacity
