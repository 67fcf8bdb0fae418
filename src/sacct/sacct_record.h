#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "pricing/sacct_values.h"
#include "sacct/sacct.h"

// One record of sacct, whichever format it came in.
namespace capacity::billing {

enum class Column : std::uint8_t {
  kJobId,
  kJobIdRaw,
  kCluster,
  kAccount,
  kUser,
  kPartition,
  kQos,
  kState,
  kSubmit,
  kStart,
  kEnd,
  kElapsedRaw,
  kElapsed,
  kSuspended,
  kTimelimitRaw,
  kTimelimit,
  kAllocTres,
  kReqTres,
  kNodeList,
  kUnused,
  kEligible,  // unused too, unless it is to stand for Submit
  kFreeText,  // unused too, and may hold delimiters and newlines
};

// As sacct spells them, in the order of Column.
constexpr std::array<std::string_view, 19> kColumnNames{
    "JobID",        "JobIDRaw",  "Cluster",   "Account", "User",       "Partition", "QOS",
    "State",        "Submit",    "Start",     "End",     "ElapsedRaw", "Elapsed",   "Suspended",
    "TimelimitRaw", "Timelimit", "AllocTRES", "ReqTRES", "NodeList"};

constexpr bool is_used(Column column) { return column < Column::kUnused; }

// The text in each column that we use; empty where the input has no such column.
struct Fields {
  std::array<std::string_view, kColumnNames.size()> values;
  std::optional<Column> cut;  // a name or a time that its fixed width has cut short

  std::string_view& operator[](Column column) { return values[static_cast<std::size_t>(column)]; }
  std::string_view operator[](Column column) const {
    return values[static_cast<std::size_t>(column)];
  }
  bool operator==(const Fields&) const = default;
};

struct Record {
  SacctRow run;
  bool billable = true;  // not a row of waiting array tasks, or of another cluster's job
  std::string doubt;     // about its times
};

bool is_job_id(std::string_view text);

class RecordReader {
 public:
  RecordReader(const std::string& source, const SacctOptions& options, const SacctOutput& output)
      : source_(source), options_(options), output_(output) {
    begin_dump();
  }

  // Reports nothing, so that a caller can try several ways to split a line.
  Result<> read(const Fields& fields, Record& record);
  // `unit` and `number` place the record in its source: "line", 12.
  void deliver(const Record& record, std::string_view unit, std::int64_t number);
  // The rows that follow are from another call of sacct.
  void begin_dump();
  void reject(std::string_view unit, std::int64_t number, std::string_view why) const;

 private:
  struct KnownTres {
    std::string text;
    Tres tres;  // its `gres` is not kept
    Name gres;
  };

  // Null if it cannot be read. Valid until the next call.
  const KnownTres* tres_of(std::string_view text);
  // Sets when the run held its resources, from whichever of the time columns it has. Its state is
  // set already, unless the input has none.
  Result<> read_times(const Fields& fields, Record& record);
  Result<> read_names(const Fields& fields, SacctRow& run) const;
  Result<> read_resources(const Fields& fields, Record& record);

  const std::string& source_;
  const SacctOptions& options_;
  const SacctOutput& output_;
  std::uint32_t dump_ = 0;
  JobRef last_job_;
  LocalTimeReader submits_;
  LocalTimeReader starts_;
  LocalTimeReader ends_;
  // Most jobs have one of a few shapes. Each text has one place, by its hash.
  std::vector<KnownTres> known_tres_ = std::vector<KnownTres>(4096);
};

// The error for a value that is not what `column` holds.
tl::unexpected<std::string> bad_value(const Fields& fields, Column column, std::string_view wanted);

}  // namespace capacity::billing
