#pragma once

#include "sacct/sacct.h"

// The two formats behind read_sacct. An error ends the input; one bad record does not.
namespace capacity::billing {

Result<> read_sacct_text(std::istream& input, std::int64_t lines_skipped, const std::string& source,
                         const SacctOptions& options, const SacctOutput& output);
Result<> read_sacct_json(std::istream& input, const std::string& source,
                         const SacctOptions& options, const SacctOutput& output);

}  // namespace capacity::billing
