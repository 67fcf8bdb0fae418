#include "capacity/job_options.h"
#include "capacity/text.h"
#include "scapacity/command.h"

namespace capacity::cli {
namespace {

struct UpdateArguments {
  api::UpdateOptions request;
  bool json = false;
};

Result<> update_job(const Config& config, const UpdateArguments& arguments) {
  return show_reply(config, arguments.request, arguments.json, [](const api::Done& done) {
    for (const auto line : split(done.message, '\n')) fmt::print("{}\n", one_line(line, 4000));
  });
}

std::string update_help(const OptionSpec& option) {
  const std::string_view name = option.name;
  if (name == "capacity") return fmt::format("{}; \"any\" for the pool's usual ones", option.help);
  if (name == "capacity-mode") return "only exclusive; to share a machine, submit the job again";
  if (name == "resumable")
    return "as --resumable=TIME, for a resumable job: the most that a loss costs";
  const bool is_limit = name == "max-wait" || name == "max-cost" || name == "keep";
  return fmt::format("{}{}", option.help, is_limit ? "; \"none\" takes that off" : "");
}

// The broker reads the values, as job_submit does for sbatch.
void add_job_option(CLI::App& command, const OptionSpec& option, std::vector<std::string>& words) {
  const auto name = fmt::format("--{}", option.name);
  const bool is_flag = option.argument == nullptr || option.optional;
  auto help = update_help(option);
  help.front() = static_cast<char>(std::toupper(help.front()));
  auto* added = is_flag ? command.add_flag(name)->description(help)
                        : command.add_option(name)->description(help)->type_name(option.argument);
  added->each([&words, name, is_flag](const std::string& value) {
    words.push_back(is_flag && value == "true" ? name : name + '=' + value);
  });
  // No job can be given a class, and the broker says why.
  if (name == "--node-class") added->group("");
}

}  // namespace

void add_update(CLI::App& app) {
  auto [command, arguments] =
      add_command(app, "update", "Change the options of a job that waits, and print its new quote",
                  "scapacity update 42 --capacity=on-demand --max-cost=500\n"
                  "  scapacity update 42 --max-wait=none\n\n"
                  "Its time limit and size are changed with scontrol update.",
                  update_job, Reads::kContacts);
  command.add_option("job", arguments.request.job, "Such as 42, 42_3 or 42+1")->required();
  for (const auto& option : kJobOptions) add_job_option(command, option, arguments.request.options);
  add_json_flag(command, arguments.json);
}

}  // namespace capacity::cli
