#include "capacity/text.h"
#include "cli/command.h"
#include "cli/table.h"

namespace capacity::cli {
namespace {

struct WhyOptions {
  std::string job;
  bool json = false;
};

Result<> show_why(const Config& config, const WhyOptions& options) {
  return show_reply(config, api::Why{options.job}, options.json, [](const Explanation& why) {
    for (const auto line : split(trim(why.text), '\n')) fmt::print("{}\n", one_line(line, 2000));
    Table attempts({"TRIED", "SOURCE", "ZONE", "OUTCOME"});
    for (const auto& attempt : why.attempts) {
      attempts.add({local_time(attempt.time), attempt.source, attempt.zone, attempt.outcome});
    }
    if (!attempts.empty()) fmt::print("\n{}", attempts.text());
  });
}

}  // namespace

void add_why(CLI::App& app) {
  auto [command, options] = add_command(app, "why", "Explain why a job waits, or how it ended",
                                        "scapacity why 42", show_why);
  command.add_option("job", options.job, "The job as squeue shows it: 42, 42_3 or 42+1")
      ->required();
  add_json_flag(command, options.json);
}

}  // namespace capacity::cli
