#include "capacity/text.h"
#include "pricing/zones.h"
#include "sacct/sacct_call.h"
#include "scapacity/simulate.h"
#include "system/clock.h"
#include "system/files.h"
#include "system/process.h"
#include "system/progress.h"

namespace capacity::cli {
namespace {

constexpr std::size_t kLargestHistory = 1U << 30U;
constexpr const char* kHistoryColumns =
    "JobID,JobIDRaw,Cluster,User,Account,Partition,State,Eligible,Start,End,ElapsedRaw,Suspended,"
    "TimelimitRaw,AllocTRES,ReqTRES";

Result<billing::Interval> asked_period(const SimulateOptions& options, const billing::Zone& zone,
                                       Time now) {
  if (options.from.empty()) {
    if (options.month.empty() || options.month == "last")
      return zone.span_of(billing::month_of(zone.day_of(now)) - std::chrono::months(1));
    const auto month = billing::parse_month(options.month);
    if (!month) return fail("--month: {}", month.error());
    return zone.span_of(*month);
  }
  const auto from = billing::parse_moment(options.from, zone);
  if (!from) return fail("--from: {}", from.error());
  if (options.to.empty()) return billing::Interval{*from, now};
  const auto to = billing::parse_moment(options.to, zone);
  if (!to) return fail("--to: {}", to.error());
  if (*to <= *from) return fail("--to must be after --from, and is itself not included");
  return billing::Interval{*from, *to};
}

Result<InputFile> ask_sacct_for(billing::Interval period) {
  Progress progress("scapacity");
  progress.say("asking sacct");
  const auto call = billing::sacct_call(kHistoryColumns, billing::jobs_during(period));
  auto ran = run_program(call.command, {.environment = call.environment, .timeout = 1h});
  if (!ran)
    return fail("{}; run this on a Slurm cluster, or give a history with --input", ran.error());
  if (ran->status != 0) {
    return fail("sacct failed: {}; check that slurmdbd is up, or give a history with --input",
                one_line(trim(ran->errors)));
  }
  return InputFile{"sacct", std::move(ran->output)};
}

Result<> load_from_sacct(const SimulateOptions& options, const billing::Zone& zone,
                         Simulation& simulation, billing::Problems& problems) {
  const auto now = wall_clock();
  const auto asked = asked_period(options, zone, now);
  if (!asked) return tl::unexpected(asked.error());
  const auto period = billing::askable_part(*asked, now);
  if (period.empty())
    return fail("that period has not begun; name an earlier one with --month or --from");
  auto file = ask_sacct_for(period);
  if (!file) return tl::unexpected(file.error());
  std::vector<InputFile> files;
  files.push_back(std::move(*file));
  auto history = model::read_history(
      std::move(files), {.delimiter = billing::SacctCall::kDelimiter, .dumped = now}, problems);
  if (!history) return tl::unexpected(history.error());
  const auto span = fmt::format("from {} to {}", zone.format(period.from).substr(0, 16),
                                zone.format(period.to).substr(0, 16));
  if (history->jobs.empty() && !problems.has_errors()) {
    return fail(
        "sacct shows no job that ran with a GPU {}; name another period with --month or --from, "
        "and check that AccountingStorageTRES has gres/gpu",
        span);
  }
  simulation.history = std::move(*history);
  simulation.history.period = period;
  simulation.source = "sacct " + span;
  return {};
}

}  // namespace

Result<InputFile> load_input(const std::string& path) {
  return read_file(path == "-" ? "/dev/stdin" : path, kLargestHistory).map([&](std::string text) {
    return InputFile{path == "-" ? "standard input" : path, std::move(text)};
  });
}

Result<> load_history(const SimulateOptions& options, Simulation& simulation,
                      billing::Problems& problems) {
  const auto zone =
      options.timezone.empty() ? billing::local_zone() : billing::load_zone(options.timezone);
  if (!zone) return tl::unexpected(zone.error());
  if (options.inputs.empty()) return load_from_sacct(options, *zone, simulation, problems);
  billing::SacctOptions sacct{.delimiter = options.delimiter == "\\t" ? "\t" : options.delimiter,
                              .zone = *zone};
  for (const auto column : split(options.columns, ',')) sacct.columns.emplace_back(column);
  std::vector<InputFile> files;
  for (const auto& path : options.inputs) {
    auto file = load_input(path);
    if (!file) return tl::unexpected(file.error());
    simulation.source += (files.empty() ? "" : ", ") + one_line(file->name);
    files.push_back(std::move(*file));
  }
  return model::read_history(std::move(files), std::move(sacct), problems)
      .map([&](model::History history) { simulation.history = std::move(history); });
}

}  // namespace capacity::cli
