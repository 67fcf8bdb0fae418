#include <cstdlib>

#include "api/messages.h"
#include "api/request_json.h"
#include "capacity/placement.h"
#include "capacity/text.h"
#include "model/jobs.h"
#include "model/samples.h"
#include "model/window.h"
#include "node/spool.h"

// No input may crash a parser, and what one accepts must come back the same once written out.
namespace capacity {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

const Config& site() {
  static const Config config = [] {
    const Source flex{.name = "flex",
                      .pool = "a100",
                      .kind = "dws",
                      .traits = {.queues = true, .max_lease = 7 * kDay}};
    const Source team{
        .name = "team", .pool = "a100", .kind = "reservation", .traits = {.reservation = true}};
    return Config{.route_gpu_jobs = true,
                  .pools = {{.name = "a100",
                             .cpus = 96,
                             .memory_mb = 680'000,
                             .gpu = "a100",
                             .gpus = 8,
                             .max_machines = 16,
                             .rate = Money{2'500'000},
                             .semi_static = WarmSet{.max_machines = 4, .sources = {"flex"}},
                             .sources = {flex, team}}}};
  }();
  return config;
}

// Lines: comment, SPANK variable, GPUs per node, per job and per task, array, time, nodes, tasks.
void try_submission(std::string_view text) {
  auto lines = split(text, '\n');
  lines.resize(9);
  const auto options = read_job_options(lines[0], {lines[1]});
  const auto number = [&](std::size_t at) {
    return parse_count(lines[at]).value_or(0) % (1LL << 32);
  };
  JobRequest job{.options = options.value_or(JobOptions{}),
                 .gpus_per_job = read_gpus(lines[3]),
                 .gpus_per_node = read_gpus(lines[2]),
                 .gpus_per_task = read_gpus(lines[4]),
                 .min_nodes = number(7),
                 .tasks = number(8),
                 .array_tasks = count_array_tasks(lines[5])};
  if (number(6) > 0) job.time_limit = number(6) * 1min;
  const auto placement = place(site(), job).value_or(std::nullopt);
  if (!placement) return;
  require(find_tag(with_tag(lines[0], *placement->tag)) == placement->tag);
  const auto most = placement->tag ? placement->tag->quote.value().most : Money{};
  require(most >= Money{} && placement->machines <= 16);
  require(most <= job.options.max_cost.value_or(most));
}

void try_values(std::string_view text) {
  if (const auto duration = parse_duration(text)) {
    require(parse_duration(format_duration(*duration)) == duration);
    require(parse_duration(format_slurm_duration(*duration)) == duration);
  }
  if (const auto money = parse_money(text)) require(parse_money(format_exact(*money)) == money);
  if (const auto time = parse_time(text)) format_time(*time);
}

void try_comment(std::string_view text) {
  const Tag ours{.pool = "a100", .sources = {"flex"}};
  // A cloud's words in a note can neither replace the tag nor stay behind.
  require(find_tag(with_note(format_tag(ours), text)) == ours);
  require(with_note(with_note(format_tag(ours), text), "") == format_tag(ours));
  if (const auto tag = find_tag(text)) require(find_tag(format_tag(*tag)).has_value());
}

void meter(const MeterRecord& record) {
  Run run{.record = {.nodes = {{record.node}}}, .gpus = 8, .started = from_epoch(1'800'000'000)};
  apply_record(run, record);
  const Run once = run;
  apply_record(run, record);
  require(run == once);
}

void try_spool(std::string_view text) {
  const auto record = parse_record(text);
  if (!record) return;
  const auto line = format_record(*record);
  require(format_record(parse_record(line).value()) == line);
  meter(*record);
}

template <class Request>
std::optional<Request> decoded(const Json& json) {
  try {
    const Request request = json;
    require(dump_json(Json(request).get<Request>()) == dump_json(request));
    return request;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

template <class... Requests>
void try_requests(std::string_view text) {
  const auto json = api::parse_request(text);
  if (!json) return;
  (decoded<Requests>(*json), ...);
  for (const auto& record : decoded<api::Meter>(*json).value_or(api::Meter{}).records)
    meter(record);
}

}  // namespace
}  // namespace capacity

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace capacity;
  using namespace capacity::api;
  const std::string_view text(data, size);
  try_submission(text);
  try_values(text);
  try_comment(text);
  try_spool(text);
  try_requests<Gate, Join, Why, GetBooks, Release, GetLog, AddWindow, SetPause>(text);
  return 0;
}
