#pragma once

#include "sacct/sacct.h"

// The two formats behind read_sacct. An error ends the input; one bad record does not.
namespace capacity::billing {

// The blank start of an input, which was read to find its format.
struct Skipped {
  std::int64_t lines = 0;
  std::size_t indent = 0;  // of the next line
};

Result<> read_sacct_text(std::istream& input, Skipped skipped, const std::string& source,
                         const SacctOptions& options, const SacctOutput& output);
Result<> read_sacct_json(std::istream& input, const std::string& source,
                         const SacctOptions& options, const SacctOutput& output);

}  // namespace capacity::billing
