#include "sacct/sacct_record.h"

#include <atomic>

#include "capacity/text.h"
#include "pricing/sacct_values.h"

namespace capacity::billing {
namespace {

constexpr std::size_t kLongestTres = 8192;

// Without -P, sacct's narrowest name column has nine characters. "c++" is a name.
bool is_cut(std::string_view name) { return name.size() >= 9 && name.back() == '+'; }

std::string_view without_step(std::string_view id) { return id.substr(0, id.find('.')); }

bool is_waiting_tasks(std::string_view id) {
  const auto bracket = id.find("_[");
  return bracket != std::string_view::npos && parse_job(id.substr(0, bracket));
}

// sacct leaves all these out of a step's row.
bool tells_of_a_job(const Fields& fields) {
  constexpr std::array kOfJobs{Column::kUser,      Column::kPartition,    Column::kQos,
                               Column::kTimelimit, Column::kTimelimitRaw, Column::kReqTres};
  return std::ranges::any_of(kOfJobs, [&](Column column) { return !fields[column].empty(); }) ||
         fields[Column::kAllocTres].starts_with("billing=");
}

tl::unexpected<std::string> cut_short(const Fields& fields, Column column) {
  return fail("{} '{}' was cut short; export again with sacct -P",
              kColumnNames.at(static_cast<std::size_t>(column)), one_line(fields[column], 80));
}

}  // namespace

bool is_job_id(std::string_view text) {
  return parse_job(without_step(text)) || is_waiting_tasks(text);
}

tl::unexpected<std::string> bad_value(const Fields& fields, Column column,
                                      std::string_view wanted) {
  if (fields[column].ends_with('+')) return cut_short(fields, column);
  return fail("{} '{}' is not {}", kColumnNames.at(static_cast<std::size_t>(column)),
              one_line(fields[column], 80), wanted);
}

void RecordReader::begin_dump() {
  // Rows of all inputs meet in the end, so no two readers may give the same number.
  static std::atomic<std::uint32_t> dumps;
  dump_ = ++dumps;
}

Result<> RecordReader::read(const Fields& fields, Record& record) {
  auto& run = record.run;
  const auto id_column = fields[Column::kJobId].empty() && !fields[Column::kJobIdRaw].empty()
                             ? Column::kJobIdRaw
                             : Column::kJobId;
  const auto id = fields[id_column];
  auto job = parse_job(id);
  if (!job) {
    if (!is_job_id(id)) return bad_value(fields, id_column, "a job id");
    job = parse_job(without_step(id));
    run.job = job.value_or(JobRef{});
    run.pointed = run.job.form == JobRef::Form::kPlain && parse_job(without_point(id));
    run.step = !run.pointed || !tells_of_a_job(fields);
    record.billable = job.has_value();
    if (!job || run.step) return {};
  }
  run.job = *job;
  run.dump = dump_;
  if (fields.cut) return cut_short(fields, *fields.cut);
  if (const auto text = fields[Column::kJobIdRaw]; !text.empty() && !same_text(text, id)) {
    job = parse_job(without_point(text));
  }
  if (!job) return bad_value(fields, Column::kJobIdRaw, "a job id");
  if (job->form == JobRef::Form::kPlain) run.raw = JobId{job->id};

  if (const auto text = fields[Column::kState]; !text.empty()) {
    const auto state = read_state(text);
    if (!state) return bad_value(fields, Column::kState, "a state that Slurm prints");
    run.state = *state;
    run.resized = run.state == RowState::kResized;
    record.billable = run.state != RowState::kRevoked;
    if (!record.billable) return {};
  }
  if (auto times = read_times(fields, record); !times) return times;
  if (!run.dated) run.more_to_come = promises_more(fields[Column::kState]);
  if (auto resources = read_resources(fields, record); !resources) return resources;
  return read_names(fields, run);
}

Result<> RecordReader::read_names(const Fields& fields, SacctRow& run) const {
  constexpr std::array<std::pair<Column, Name SacctRow::*>, 4> kNamed{
      {{Column::kCluster, &SacctRow::cluster},
       {Column::kAccount, &SacctRow::account},
       {Column::kUser, &SacctRow::user},
       {Column::kPartition, &SacctRow::partition}}};
  for (const auto& [column, name] : kNamed) {
    if (is_cut(fields[column])) return cut_short(fields, column);
    run.*name = output_.names.of(fields[column]);
  }
  if (!fields[Column::kQos].empty()) run.qos = output_.names.of(fields[Column::kQos]);
  if (contains(options_.cloud_partitions, fields[Column::kPartition])) {
    if (fields[Column::kNodeList].ends_with('+')) return cut_short(fields, Column::kNodeList);
    run.nodes = output_.names.of(fields[Column::kNodeList]);
  }
  return {};
}

const RecordReader::KnownTres* RecordReader::tres_of(std::string_view text) {
  auto& known = known_tres_[hash_text(text) & (known_tres_.size() - 1)];
  if (known.text == text) return &known;
  std::string lowered;
  auto tres = read_tres(text);
  if (!tres) tres = read_tres(lowered = lower(text));
  if (!tres || text.size() > kLongestTres) return nullptr;
  known.text = text;
  known.gres = output_.names.of(std::exchange(tres->gres, {}));
  known.tres = *tres;
  return &known;
}

Result<> RecordReader::read_resources(const Fields& fields, Record& record) {
  auto& run = record.run;
  // A job that never started has nothing allocated, and waited for what it asked for.
  const auto column =
      run.started || fields[Column::kReqTres].empty() ? Column::kAllocTres : Column::kReqTres;
  const auto* known = tres_of(fields[column]);
  if (known == nullptr) return bad_value(fields, column, "a list like cpu=8,gres/gpu=2");
  if (fields[column].empty() && !run.held.empty()) {
    record.doubt = "it ran but has no AllocTRES, so there is nothing to bill";
  }
  if (known->tres.bad_billing && !run.held.empty()) {
    record.doubt = "its billing TRES is not a whole number up to 4294967295, and counts as 0";
  }
  run.billing = known->tres.billing;
  run.gres = known->gres;
  run.cpus = known->tres.cpus;
  run.memory_mb = known->tres.memory_mb;
  run.node_count = known->tres.nodes;
  // The request only explains a charge, so one that cannot be read is no reason to refuse the row.
  if (known->tres.gpus > 1 && !fields[Column::kReqTres].empty()) {
    if (const auto* request = tres_of(fields[Column::kReqTres]))
      run.requested_gpus = request->tres.gpus;
  }
  return {};
}

void RecordReader::deliver(const Record& record, std::string_view unit, std::int64_t number) {
  if (!record.doubt.empty()) {
    output_.problems.warn("doubtful records",
                          fmt::format("{}, {} {}: job {}: {}", source_, unit, number,
                                      format_job(record.run.job), record.doubt));
  }
  // Steps follow their job, so few need to be kept to find those that have none.
  if (!record.billable || (record.run.step && record.run.job == last_job_)) return;
  last_job_ = record.run.job;
  output_.runs(record.run);
}

void RecordReader::reject(std::string_view unit, std::int64_t number, std::string_view why) const {
  output_.problems.error("records that cannot be read",
                         fmt::format("{}, {} {}: {}", source_, unit, number, why));
}

}  // namespace capacity::billing
