#include "sacct/sacct.h"

#include <cctype>
#include <istream>

#include "sacct/sacct_formats.h"

namespace capacity::billing {
namespace {

Result<> read_either_format(std::istream& input, const std::string& source,
                            const SacctOptions& options, const SacctOutput& output) {
  for (const int byte_order_mark : {0xEF, 0xBB, 0xBF}) {
    if (input.peek() == byte_order_mark) input.get();
  }
  Skipped skipped;
  // A tab can be the delimiter after an empty first column.
  while (std::isspace(input.peek()) != 0 && input.peek() != '\t') {
    if (input.get() == '\n') {
      skipped = {.lines = skipped.lines + 1};
    } else {
      ++skipped.indent;
    }
  }
  if (input.peek() == '{' || input.peek() == '[') {
    return read_sacct_json(input, source, options, output);
  }
  return read_sacct_text(input, skipped, source, options, output);
}

}  // namespace

Result<> read_sacct(std::istream& input, const std::string& source, const SacctOptions& options,
                    const SacctOutput& output) {
  auto read = read_either_format(input, source, options, output);
  if (input.bad()) read = fail("reading it failed");
  return read ? read : fail("{}: {}", source, read.error());
}

}  // namespace capacity::billing
