#include <istream>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>

#include "capacity/text.h"
#include "sacct/sacct_formats.h"
#include "sacct/sacct_record.h"

namespace capacity::billing {
namespace {

using JsonValue = nlohmann::json;

constexpr int kDeepestJson = 64;
// A real job has a few hundred, without its steps. The parser's time grows with their square.
constexpr int kMostPartsOfJob = 5'000;

// Null if any key on the path is missing.
const JsonValue& member(const JsonValue& value, std::initializer_list<const char*> path) {
  static const JsonValue kNull;
  const auto* at = &value;
  for (const auto* key : path) {
    const auto found = at->find(key);
    if (found == at->end()) return kNull;
    at = &*found;
  }
  return *at;
}

// Slurm's NO_VAL and INFINITE, in 32 bits, in 64, and as signed numbers.
bool is_unset_number(const JsonValue& value) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return number == 0x1p32 - 2 || number == 0x1p32 - 1 || number == 0x1p64 || number == -2 ||
         number == -1;
}

// A value as sacct's text has it, or empty if it is not set. 23.02 wrapped numbers in
// {set, infinite, number}. A value of a wrong kind keeps its JSON, which no column accepts.
std::string as_text(const JsonValue& value) {
  if (value.is_null() || is_unset_number(value)) return "";
  if (value.is_string()) return std::string(trim(value.get_ref<const std::string&>()));
  // Tools write 7 again as 7.0, which as text would be a step.
  if (value.is_number_float()) return fmt::format("{:.17g}", value.get<double>());
  if (!value.contains("number")) return value.dump();
  const bool unset = member(value, {"set"}) == false || member(value, {"infinite"}) == true;
  return unset ? "" : as_text(value["number"]);
}

// From 23.11 it is a list of the state and its flags, and sacct's text shows some flags instead.
std::string state_text(const JsonValue& state) {
  if (!state.is_array() || state.empty()) return as_text(state);
  for (const char* flag : {"REVOKED", "REQUEUED", "RESIZING"}) {
    if (contains(state, flag)) return flag;
  }
  return as_text(state.front());
}

std::string tres_text(const JsonValue& list, bool allocated) {
  if (!list.is_array()) return as_text(list);
  std::vector<std::string> entries;
  for (const auto& entry : list) {
    // 22.05 lists energy with a null count where nothing measures it.
    if (member(entry, {"type"}) == "energy") continue;
    const auto name = as_text(member(entry, {"name"}));
    const auto key = as_text(member(entry, {"type"})) + (name.empty() ? "" : "/") + name;
    const auto count = as_text(member(entry, {"count"}));
    // GPUs that were held and have no count must stay, and be refused.
    if (count.empty() && entry.contains("count") && (!allocated || list_gres(key + "=1").empty()))
      continue;
    entries.push_back(fmt::format("{}={}", key, count));
  }
  return join(entries, ",");
}

std::string job_id_text(const JsonValue& job) {
  const auto part = [&](const char* group, const char* key, char mark) {
    const auto parent = as_text(member(job, {group, "job_id"}));
    const auto index = as_text(member(job, {group, key}));
    return parent.empty() || parent == "0" || index.empty() ? "" : parent + mark + index;
  };
  for (const auto& id : {part("array", "task_id", '_'), part("het", "job_offset", '+')}) {
    if (!id.empty()) return id;
  }
  return as_text(member(job, {"job_id"}));
}

Result<> read_json_job(const JsonValue& job, bool from_eligible, RecordReader& reader,
                       Record& record) {
  std::array<std::string, kColumnNames.size()> texts;
  Fields fields;
  const auto set = [&](Column column, std::string text) {
    fields[column] = texts.at(static_cast<std::size_t>(column)) = std::move(text);
  };
  const auto time = [&](const char* key) { return as_text(member(job, {"time", key})); };
  // A time that is there and unset says that the job never got so far.
  const auto moment = [&](const char* key) {
    const auto text = time(key);
    return text.empty() && member(job, {"time"}).contains(key) ? "None" : text;
  };
  if (!member(job, {"tres", "allocated"}).is_array()) return fail("it has no list tres.allocated");
  const auto suspended = parse_count(time("suspended"));
  set(Column::kJobId, job_id_text(job));
  set(Column::kJobIdRaw, as_text(member(job, {"job_id"})));
  set(Column::kCluster, as_text(member(job, {"cluster"})));
  set(Column::kAccount, as_text(member(job, {"account"})));
  set(Column::kUser, as_text(member(job, {"user"})));
  set(Column::kPartition, as_text(member(job, {"partition"})));
  set(Column::kQos, as_text(member(job, {"qos"})));
  set(Column::kNodeList, as_text(member(job, {"nodes"})));
  set(Column::kState, state_text(member(job, {"state", "current"})));
  set(Column::kSubmit,
      time(from_eligible && !time("eligible").empty() ? "eligible" : "submission"));
  set(Column::kStart, moment("start"));
  set(Column::kEnd, moment("end"));
  set(Column::kElapsedRaw, time("elapsed"));
  set(Column::kSuspended,
      suspended ? format_slurm_duration(Seconds{*suspended}) : time("suspended"));
  set(Column::kTimelimitRaw, time("limit"));
  set(Column::kAllocTres, tres_text(member(job, {"tres", "allocated"}), true));
  set(Column::kReqTres, tres_text(member(job, {"tres", "requested"}), false));
  return reader.read(fields, record);
}

}  // namespace

Result<> read_sacct_json(std::istream& input, const std::string& source,
                         const SacctOptions& options, const SacctOutput& output) {
  using Event = JsonValue::parse_event_t;
  RecordReader reader(source, options, output);
  std::int64_t number = 0;
  bool in_jobs = false;
  int parts = 0;
  std::optional<int> skipping;  // The depth of a key whose value is not needed.
  // Each job is read and dropped as it ends, so that the document is never whole in memory.
  const auto keep = [&](int depth, Event event, JsonValue& value) {
    if (depth > kDeepestJson) throw std::length_error("it is nested too deeply");
    if (skipping && (depth < *skipping || (depth == *skipping && event == Event::key)))
      skipping.reset();
    if (depth == 1 && event == Event::key) in_jobs = value == "jobs";
    if (!skipping && event == Event::key &&
        (depth == 1 ? !in_jobs && value != "errors" : depth == 3 && in_jobs && value == "steps"))
      skipping = depth;
    if (skipping) return false;
    if (++parts > kMostPartsOfJob) {
      throw std::length_error(
          fmt::format("record {} has over {} parts; give sacct --json's output as it is",
                      number + 1, kMostPartsOfJob));
    }
    if (!in_jobs || depth != 2 || event == Event::object_start || event == Event::array_start) {
      return true;
    }
    parts = 0;
    Record record;
    if (const auto read = read_json_job(value, options.from_eligible, reader, record)) {
      reader.deliver(record, "record", ++number);
    } else {
      reader.reject("record", ++number, read.error());
    }
    return false;
  };
  try {
    const auto rest = JsonValue::parse(input, keep);
    if (!member(rest, {"jobs"}).is_array()) {
      return fail(R"(it is JSON with no list "jobs"; give sacct --json's output as it is)");
    }
    const auto& errors = member(rest, {"errors"});
    if (!errors.empty()) return fail("sacct reported errors: {}", one_line(errors.dump()));
  } catch (const JsonValue::exception& e) {
    return fail("it is not valid JSON after {}: {}", counted(number, "job"), one_line(e.what()));
  } catch (const std::length_error& e) {
    return tl::unexpected<std::string>(e.what());
  }
  return {};
}

}  // namespace capacity::billing
