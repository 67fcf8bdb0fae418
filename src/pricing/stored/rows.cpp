#include "pricing/archive.h"
#include "pricing/stored/fields.h"

namespace capacity::billing {
namespace {

using namespace stored;

constexpr int kRowsVersion = 1;
// In the order of RowState.
constexpr std::array<std::string_view, 8> kRowStateNames{
    "pending", "running", "ended", "job error", "node failed", "boot failed", "revoked", "resized"};
constexpr std::array<std::pair<const char*, Name SacctRow::*>, 7> kRowNames{
    {{"cluster", &SacctRow::cluster},
     {"account", &SacctRow::account},
     {"user", &SacctRow::user},
     {"partition", &SacctRow::partition},
     {"qos", &SacctRow::qos},
     {"nodes", &SacctRow::nodes},
     {"gres", &SacctRow::gres}}};
constexpr std::array<std::pair<const char*, std::uint32_t SacctRow::*>, 5> kRowCounts{
    {{"requested_gpus", &SacctRow::requested_gpus},
     {"cpus", &SacctRow::cpus},
     {"memory_mb", &SacctRow::memory_mb},
     {"node_count", &SacctRow::node_count},
     {"billing", &SacctRow::billing}}};

// The row is as it was read: of a job that started, with its dates, and not yet merged.
Json row_json(const SacctRow& row, const Names& names) {
  Json json{{"job", format_job(row.job)},
            {"raw", row.raw},
            {"submit", row.submit},
            {"from", row.held.from},
            {"to", row.held.to},
            {"state", kRowStateNames.at(static_cast<std::size_t>(row.state))}};
  if (row.open) json["open"] = true;
  if (row.age == SacctRow::kReplaced) json["replaced"] = true;
  if (row.suspended > 0s) json["suspended"] = row.suspended.count();
  if (row.limit > 0s) json["limit"] = row.limit.count();
  for (const auto& [key, name] : kRowNames) {
    if (row.*name != Name{}) json[key] = names[row.*name];
  }
  for (const auto& [key, count] : kRowCounts) {
    if (row.*count != 0) json[key] = row.*count;
  }
  return json;
}

SacctRow row_in(const Json& json, Names& names) {
  SacctRow row{.job = job_in(json),
               .raw = field<JobId>(json, "raw"),
               .submit = field<Time>(json, "submit"),
               .held = {field<Time>(json, "from"), field<Time>(json, "to")},
               .suspended = SacctRow::Span{field_or(json, "suspended", 0)},
               .limit = SacctRow::Span{field_or(json, "limit", 0)},
               .state = word<RowState>(json, "state", kRowStateNames),
               .open = field_or(json, "open", false)};
  if (!kAllTime.contains(row.held.from) || row.held.to < row.held.from ||
      row.held.length() > kLongestDuration || row.suspended > row.held.length()) {
    throw Damage("its times are not possible");
  }
  if (field_or(json, "replaced", false)) row.age = SacctRow::kReplaced;
  row.resized = row.state == RowState::kResized;
  for (const auto& [key, name] : kRowNames)
    row.*name = names.of(field_or<std::string>(json, key, ""));
  for (const auto& [key, count] : kRowCounts) row.*count = field_or(json, key, 0U);
  return row;
}

}  // namespace

Result<> Archive::read_rows(Month month, Names& names, const RowSink& sink) const {
  const auto path = path_of(month, kRowsSuffix);
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) return {};
  return read_lines(
      path, [](const Json& head) { return version_in(head, kRowsVersion) > 0; },
      [&](const Json& json) { sink(row_in(json, names)); });
}

Result<> Archive::write_rows(Month month, const std::vector<SacctRow>& rows,
                             const Names& names) const {
  std::vector<std::string> texts;
  texts.reserve(rows.size());
  for (const auto& row : rows) texts.push_back(dump_json(row_json(row, names)));
  return write_lines(path_of(month, kRowsSuffix), {{"version", kRowsVersion}}, std::move(texts));
}

}  // namespace capacity::billing
