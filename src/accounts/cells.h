#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "capacity/result.h"

// The cells of the accounts file and of the account tree, as a spreadsheet leaves them.
namespace capacity::billing {

// One line of UTF-8, without what a spreadsheet shows as nothing. `column` is for the error.
Result<std::string> read_text(std::string_view column, std::string_view cell);
// The same, and refuses what a spreadsheet has taken for a large number.
Result<std::string> read_code(std::string_view column, std::string_view cell);
// A name of Slurm's, in lower case.
Result<std::string> read_slurm_name(std::string_view column, std::string_view cell);
// "70", "70%", "33.33" or "33,33", in millionths of a per cent.
Result<std::int64_t> read_share(std::string_view text);
// "70", or "33.33"
std::string format_share(std::int64_t share);

}  // namespace capacity::billing
