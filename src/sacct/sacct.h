#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "pricing/calendar.h"
#include "pricing/problems.h"
#include "pricing/sacct_row.h"

namespace capacity::billing {

// Why a report needs a column that others can do without, such as "--by user". Empty if it does
// not.
struct Needs {
  std::string account;
  std::string user;
  std::string partition;
  std::string dates;
  std::string qos;
  std::string cluster;
};

// The one reason for Needs::account that another --by would take away.
constexpr const char* kBillByAccount = "a bill by account";

struct SacctOptions {
  std::vector<std::string> columns;  // for text with no header
  std::string delimiter;             // empty to take the header's, or else '|'
  Zone zone;                         // of times that are printed with no offset
  std::optional<Time> dumped;        // when sacct ran, if known
  Needs needs;
  std::vector<std::string> cloud_partitions;  // whose runs keep their node list
  bool from_eligible = false;  // whether a row's `submit` is its Eligible, where the input has that
};

// Where rows and complaints go.
struct SacctOutput {
  Names& names;
  Problems& problems;
  RowSink runs;
};

// Streams sacct's text or JSON. A record that cannot be read is reported with
// `source` and its place, and reading goes on. It fails if the input as a whole is of no use.
Result<> read_sacct(std::istream& input, const std::string& source, const SacctOptions& options,
                    const SacctOutput& output);

}  // namespace capacity::billing
