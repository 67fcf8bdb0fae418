#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "manual/manual.h"
#include "sandbox/cluster/keeper.h"
#include "sandbox/cluster/request.h"
#include "sandbox/cluster/supervisor.h"

namespace capacity::sandbox {
namespace {

struct Arguments {
  UpOptions up;
  Request request{.number = 1};
  std::string hosts;
  std::string user;
};

class Verbs {
 public:
  Verbs(CLI::App& app, Arguments& arguments) : app_(app), arguments_(arguments) {}

  CLI::App* add(const std::string& name, const std::string& help, const std::string& example = "") {
    auto* verb = app_.add_subcommand(name, help);
    verb->add_option("DIR", arguments_.up.dir, "The sandbox's directory")->required();
    verb->footer(fmt::format("Example: capacity-sandbox {} /tmp/try {}", name, example));
    return verb;
  }

  CLI::App* add_for_clouds(const std::string& name, const std::string& help,
                           const std::string& example = "") {
    auto* verb = add(name, help, example);
    verb->add_option("--cloud", arguments_.request.cloud, "Only this [cloud.NAME]");
    return verb;
  }

 private:
  CLI::App& app_;
  Arguments& arguments_;
};

CLI::Range count_range() { return {0, 1'000'000, ""}; }

void add_up(Verbs& verbs, UpOptions& up) {
  auto* verb = verbs.add("up", "Start a sandbox, and return when sbatch works",
                         "--config capacity.toml && . /tmp/try/env");
  verb->add_option("--config", up.config, "Rehearse this config in place of the default one");
  verb->add_option("--slurm-lines", up.slurm_lines, "A file of lines to add to slurm.conf");
  verb->add_option("--clouds-of", up.clouds_of,
                   "Share the clouds of the sandbox in this directory");
  verb->add_option("--boot-seconds", up.boot_seconds, "How long a machine takes to boot (1)")
      ->check(CLI::Range(0.0, 3600.0, ""));
  verb->add_flag("--no-broker", up.no_broker, "Leave the broker stopped");
  verb->add_flag("--twin", up.twin, "Make the pools static nodes of plain Slurm, to compare with");
  verb->add_option("--owner", up.owner, "Go down when the process with this id exits")
      ->check(CLI::PositiveNumber);
  verbs.add("down", "End every process that the sandbox started");
}

void add_cloud_verbs(Verbs& verbs, Request& request) {
  auto* verb =
      verbs.add("stock", "Set the most machines that a source will have out at once", "flex 0");
  verb->add_option("SOURCE", request.subject, "A source's name")->required();
  verb->add_option("N", request.number, "Machines")->required()->check(count_range());

  verbs.add_for_clouds("billable", "List what costs money or waits in a cloud's queue");
  verbs.add_for_clouds("resources", "List everything of ours in the clouds, free or not");
  verbs.add_for_clouds("calls", "Print the calls that the clouds received, as JSON lines")
      ->add_option("ACTION", request.action, "Only calls of this name");

  verb = verbs.add_for_clouds("fault", "Make coming cloud calls go wrong",
                              "lose-reply resizeRequests.insert");
  verb->add_option("KIND", request.subject, "fail, throttle, lose-reply, hold, delay or clear")
      ->required();
  verb->add_option("ACTION", request.action, "Only calls of this name, as `calls` prints it");
  verb->add_option("--count", request.number, "How many calls (1)")->check(count_range());

  verbs.add_for_clouds("control", "Make something else happen in a cloud", "preempt 127.16.1.1")
      ->add_option("WORD", request.words, "An unknown word gives the list")
      ->required();
}

void add_machine_verbs(Verbs& verbs, Request& request) {
  verbs.add("machines", "List the address and pool of each cloud machine that is on");

  auto* verb = verbs.add("boot", "Make the next N machines come up badly", "fail 3");
  verb->add_option("KIND", request.subject,
                   "fail (slurmd exits), hang (never joins) or short (a GPU is missing)")
      ->required();
  verb->add_option("N", request.number, "Machines; 0 ends it")->required()->check(count_range());

  verbs.add("poweroff", "Shut a machine down from inside", "127.16.1.1")
      ->add_option("ADDRESS", request.subject, "The machine's address")
      ->required();

  verb = verbs.add("gpu", "Set what a machine's NVML reports", "all load 0");
  verb->add_option("ADDRESS", request.subject, "A machine's or site node's address, or all")
      ->required();
  verb->add_option("WHAT", request.action, "Utilisation, no samples, or an Xid event")
      ->required()
      ->check(CLI::IsMember({"load", "unknown", "xid"}));
  auto* number =
      verb->add_option("N", request.number, "The percentage, or the Xid")->check(count_range());
  verb->add_option("--index", request.gpu, "One GPU; else all for a load, and 0 for an Xid")
      ->check(CLI::Range(0, 63));
  verb->callback([&request, number] {
    if (request.action != "unknown" && number->empty()) throw CLI::RequiredError("N");
  });
}

void add_daemon_verbs(Verbs& verbs, Request& request) {
  for (const std::string daemon : {"broker", "slurmctld", "slurmdbd"}) {
    verbs.add(daemon, "Kill, stop, start or reload " + daemon, "kill")
        ->add_option("ACTION", request.action, "SIGKILL, SIGTERM, start again, or SIGHUP")
        ->required()
        ->check(CLI::IsMember({"kill", "stop", "start", "reload"}));
  }
}

Result<std::string> carry_out(const Arguments& arguments) {
  const auto& request = arguments.request;
  if (request.verb == "keep")
    return keep(request.words, arguments.user, arguments.hosts).map([] { return ""; });
  if (request.verb == "config") return default_config();
  if (request.verb == "up") return bring_up(arguments.up);
  return find_home(arguments.up.dir).and_then([&](const Home& home) {
    return send_request(home, request);
  });
}

int run(int argc, char** argv) {
  CLI::App app("A private Slurm cluster with slurm-capacity, and stand-in clouds on loopback.",
               "capacity-sandbox");
  app.footer(
      "Example: capacity-sandbox up /tmp/try && . /tmp/try/env && srun --gpus=l4:1 hostname");
  add_manual(app);
  app.require_subcommand(1);
  Arguments arguments;
  Verbs verbs(app, arguments);
  add_up(verbs, arguments.up);
  add_cloud_verbs(verbs, arguments.request);
  add_machine_verbs(verbs, arguments.request);
  add_daemon_verbs(verbs, arguments.request);
  app.add_subcommand("config", "Print the default config, as a start for your own")
      ->footer("Example: capacity-sandbox config > mine.toml");
  auto* keeper = app.add_subcommand("keep")->group("");  // only the supervisor calls it
  keeper->add_option("--user", arguments.user);
  keeper->add_option("--hosts", arguments.hosts);
  keeper->add_option("COMMAND", arguments.request.words)->required();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  arguments.request.verb = app.get_subcommands().front()->get_name();
  fmt::print("{}", must(carry_out(arguments)));
  return 0;
}

}  // namespace
}  // namespace capacity::sandbox

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return capacity::sandbox::run(argc, argv);
  } catch (const std::exception& error) {
    fmt::print(stderr, "capacity-sandbox: {}\n", error.what());
    return 1;
  }
}
