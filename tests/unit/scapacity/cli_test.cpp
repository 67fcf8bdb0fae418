#include "capacity/text.h"
#include "system/clock.h"
#include "tests/unit/node/scripted_broker.h"

namespace capacity {
namespace {

using testing::HasSubstr;
using Cli = ScriptedBroker;

TEST_F(Cli, StatusPrintsOnlyTheTablesThatHaveRows) {
  const Status status{.now = from_epoch(4000),
                      .pools = {{"a100", 1, 4, 0}},
                      .idle = {{"42", "user1", "", 8, 7, from_epoch(400), Money{17'500'000}}}};
  reply_to<api::GetStatus>(status);
  EXPECT_EQ(run({"scapacity", "status"}).output,
            "POOL  MACHINES  MAX  JOBS_WAITING\n"
            "a100  1         4    0\n\n"
            "IDLE_JOB  USER   ACCOUNT  IDLE_GPUS  FOR  PER_HOUR  CANCEL_AT\n"
            "42        user1  -        7/8        1h   $17.50    -\n");
  EXPECT_EQ(Json::parse(run({"scapacity", "status", "a100", "--json"}).output), Json(status));
  EXPECT_EQ(heard<api::GetStatus>().back().pool, "a100");
}

TEST_F(Cli, WhyKeepsACloudsWordsFromDrivingTheTerminal) {
  reply_to<api::Why>(
      {.text = "Waits.\nNo \x1b[2Jbill.", .attempts = {{from_epoch(0), "flex", "", "a\nb"}}});
  EXPECT_EQ(run({"scapacity", "why", "42_3"}, {{"TZ", "UTC"}}).output,
            "Waits.\nNo  [2Jbill.\n\n"
            "TRIED                SOURCE  ZONE  OUTCOME\n"
            "1970-01-01T00:00:00  flex    -     a b\n");
}

TEST_F(Cli, LogTakesADurationOrATime) {
  reply_to<api::GetLog>({});
  const auto before = wall_clock();
  run({"scapacity", "log", "--since", "2h"});
  EXPECT_THAT(heard<api::GetLog>().back().from + 2h,
              testing::AllOf(testing::Ge(before), testing::Le(wall_clock())));
  run({"scapacity", "log", "--since", "1970-01-01T00:01:00Z"});
  EXPECT_EQ(heard<api::GetLog>().back().from, from_epoch(60));
  EXPECT_THAT(run({"scapacity", "log", "--since", "soon"}).errors, HasSubstr("--since takes"));
}

TEST_F(Cli, TheExitStatusTellsAFailureFromAWrongCommandLine) {
  const auto refused = run({"scapacity", "release"});
  EXPECT_EQ(refused.status, 1);
  EXPECT_EQ(refused.errors, "scapacity: not yours\n");
  EXPECT_EQ(run({"scapacity", "why"}).status, 2);
  EXPECT_EQ(run({"scapacity", "wyh"}).status, 2);
  EXPECT_EQ(run({"scapacity"}).status, 2);
  write_config("colour = 1");
  EXPECT_THAT(run({"scapacity", "status"}).errors, HasSubstr("capacity.toml:3"));
}

TEST_F(Cli, EveryCommandHasHelpWithAnExample) {
  std::vector<Command> commands{{"scapacity"}};
  for (std::size_t next = 0; next < commands.size(); ++next) {
    auto command = commands[next];
    command.emplace_back("--help");
    const auto help = run(command);
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.output, HasSubstr("Example:")) << join(command, " ");
    const auto list = lower(help.output).find("\nsubcommands:");
    if (list == std::string::npos) continue;
    const auto rest = help.output.substr(list, help.output.find("Example:") - list);
    for (const auto line : split(rest, '\n')) {
      if (!line.starts_with("  ") || line.starts_with("   ")) continue;
      command.back() = line.substr(2, line.find(' ', 2) - 2);
      commands.push_back(command);
    }
  }
  EXPECT_GE(commands.size(), 18U);
}

TEST_F(Cli, ColoursOnlyATerminalThatWantsIt) {
  reply_to<api::GetStatus>({.problems = {"the disk is full"}});
  const auto on_terminal = [&](const char* setting) {
    const auto line = fmt::format("CAPACITY_CONF={} TERM=xterm NO_COLOR= {} {} status",
                                  path("capacity.toml"), setting, program("scapacity"));
    return run_program({"script", "--quiet", "--command", line, "/dev/null"}).value().output;
  };
  EXPECT_THAT(on_terminal(""), HasSubstr("\x1b[31mProblem:\x1b[0m the disk"));
  EXPECT_THAT(on_terminal("NO_COLOR=1"), HasSubstr("Problem: the disk"));
  EXPECT_THAT(on_terminal("TERM=dumb"), HasSubstr("Problem: the disk"));
  EXPECT_THAT(run({"scapacity", "status"}, {{"TERM", "xterm"}}).output,
              HasSubstr("Problem: the disk"));
}

TEST_F(Cli, PolicyPrintsOnlyTheGrantAndNeedsNoCredentials) {
  const auto role = run({"scapacity", "policy", "google"});
  EXPECT_TRUE(Json::parse(role.output).contains("includedPermissions"));
  EXPECT_THAT(role.errors, HasSubstr("gcloud iam roles create"));
  EXPECT_THAT(run({"scapacity", "policy", "google", "--format", "terraform"}).output,
              HasSubstr(R"(resource "google_project_iam_custom_role")"));
  const auto unknown = run({"scapacity", "policy", "aws"});
  EXPECT_EQ(unknown.status, 1);
  EXPECT_THAT(unknown.errors, HasSubstr("its clouds are: google"));
}

TEST_F(Cli, SlurmConfPrintsEachFilesLinesEvenWithSlurmDown) {
  write_config("slurm.scontrol = 'false'");
  const auto lines = run({"scapacity", "slurm-conf"});
  EXPECT_THAT(lines.output, HasSubstr("/bin/capacity-gate\n"));
  EXPECT_THAT(lines.errors, HasSubstr("lack your own values"));
  EXPECT_EQ(run({"scapacity", "slurm-conf", "--diff"}).status, 1);
  EXPECT_THAT(run({"scapacity", "slurm-conf", "gres.conf"}).output,
              testing::StartsWith("NodeName=a100-excl-[1-4] Name=gpu"));
}

}  // namespace
}  // namespace capacity
