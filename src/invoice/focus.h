#pragma once

#include <filesystem>
#include <functional>

#include "invoice/row.h"

namespace capacity::invoice {

// Reads a FOCUS export of version 1.0 to 1.3 as CSV, one row at a time. It may be gzipped, and "-"
// is standard input. It stops at the first row that it cannot read, and names its line and column.
// Files that were joined with cat have a header each, and `begin` hears the line of each.
Result<> read_focus(const std::filesystem::path& path,
                    const std::function<void(std::int64_t line)>& begin,
                    const std::function<Result<>(const Row&)>& take);

}  // namespace capacity::invoice
