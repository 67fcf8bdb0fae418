#include "capacity/text.h"
#include "scapacity/command.h"
#include "scapacity/scontrol.h"
#include "scapacity/table.h"
#include "system/local_time.h"

namespace capacity::cli {
namespace {

struct WhyOptions {
  std::string job;
  bool json = false;
};

// The broker does not follow jobs that have no GPU and no cloud partition, but Slurm knows them.
std::optional<Explanation> ask_slurm(const Config& config, const std::string& job) {
  if (job.empty() || job.find_first_not_of("0123456789_+") != std::string::npos)
    return std::nullopt;
  const auto shown = run_slurm(
      config, "squeue", {"--noheader", "--states=all", "--jobs=" + job, "--format=%T|%P|%r"});
  if (!shown) return std::nullopt;
  const auto fields = split(std::string_view(*shown).substr(0, shown->find('\n')), '|');
  if (fields.size() < 3) return std::nullopt;
  const auto state = lower(fields[0]);
  const bool pending = state == "pending";
  const bool ended =
      !pending && state != "running" && state != "suspended" && state != "configuring";
  // Slurm plans a start only for a job that waits for its turn.
  const bool has_turn = pending && (fields[2] == "Resources" || fields[2] == "Priority");
  return Explanation{
      .job = job,
      .state = ended     ? "ended"
               : pending ? "pending"
                         : "running",
      .text = fmt::format(
          "Job {} {} in partition {}{}.\nIt has not asked for cloud machines, so Slurm alone "
          "schedules it.{}",
          job, ended ? fmt::format("has ended ({})", fields[0]) : "is " + state, fields[1],
          pending ? fmt::format(" ({})", fields[2]) : "",
          has_turn ? fmt::format(" `squeue --start -j {}` shows when it should start.", job) : "")};
}

void print_why(const Explanation& why) {
  const auto text = with_local_times(why.text);
  for (const auto line : split(trim(text), '\n')) fmt::print("{}\n", one_line(line, 2000));
  Table attempts({"TRIED", "SOURCE", "ZONE", "OUTCOME"});
  for (const auto& attempt : why.attempts) {
    attempts.add({local_time(attempt.time), attempt.source, attempt.zone,
                  with_local_times(attempt.outcome)});
  }
  if (!attempts.empty()) fmt::print("\n{}", attempts.text());
}

Result<> show_why(const Config& config, const WhyOptions& options) {
  auto why = api::ask(config.broker, api::Why{options.job});
  if (!why && why.error().status == 404) {
    if (const auto from_slurm = ask_slurm(config, options.job)) why = *from_slurm;
  }
  if (!why) return tl::unexpected(why.error().message);
  if (options.json) {
    fmt::print("{}\n", dump_json(*why, 2));
  } else {
    print_why(*why);
  }
  return {};
}

}  // namespace

void add_why(CLI::App& app) {
  auto [command, options] = add_command(app, "why", "Explain why a job waits, or how it ended",
                                        "scapacity why 42", show_why, Reads::kContacts);
  command.add_option("job", options.job, "The job as squeue shows it: 42, 42_3 or 42+1")
      ->required();
  add_json_flag(command, options.json);
}

}  // namespace capacity::cli
