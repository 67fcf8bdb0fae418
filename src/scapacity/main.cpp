#include <cstdlib>

#include "manual/manual.h"
#include "scapacity/command.h"

int main(int argc, char** argv) {
  using namespace capacity::cli;
  CLI::App app("Shows and manages the cloud capacity behind a Slurm cluster.", "scapacity");
  app.set_version_flag("--version", "scapacity " CAPACITY_VERSION);
  capacity::add_manual(app);
  app.require_subcommand(0, 1);
  app.fallthrough();
  app.add_option_function<std::string>(
         "--config", [](const std::string& path) { setenv("CAPACITY_CONF", path.c_str(), 1); },
         "The config, in place of $CAPACITY_CONF or capacity.toml beside slurm.conf")
      ->type_name("FILE");

  add_status(app);
  add_why(app);
  add_budget(app);
  add_update(app);
  add_release(app);
  add_window(app);
  add_log(app);
  add_pause(app);
  add_resume(app);
  add_init(app);
  add_policy(app);
  add_setup(app);
  add_slurm_conf(app);
  add_check(app);
  add_conformance(app);
  add_backup(app);
  add_teardown(app);
  add_simulate(app);
  add_hosts(app);
  add_node(app);
  app.footer(
      "Example:\n  scapacity why 42\n\n"
      "To stop all spending, as an admin:\n"
      "  scapacity pause --cancel-orders --reason TEXT\n"
      "That orders nothing more, and gives up the orders that wait. Machines that are up still\n"
      "cost money: they finish their jobs, may take new ones, and stay while they are kept.\n"
      "To end those too, and with --force also the ones on which jobs run:\n"
      "  sudo -u slurm-capacity scapacity teardown --force\n"
      "Stopping capacityd alone ends no machine. Reservations and bookings are still paid for.\n\n"
      "Exit status: 0 on success, 1 on failure, 2 for a wrong command line.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::RuntimeError& failed) {
    return failed.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "scapacity: {}\n", error.what());
    return 1;
  }
  if (!app.get_subcommands().empty()) return 0;
  fmt::print(stderr, "{}", app.help());
  return 2;
}
