#include <thread>

#include "api/bulletin.h"
#include "scapacity/command.h"

namespace capacity::cli {
namespace {

struct PauseOptions {
  api::SetPause request;
  bool json = false;
};

Result<> set_pause(const Config& config, const PauseOptions& options) {
  return show_reply(config, options.request, options.json,
                    [](const api::Done& done) { fmt::print("{}\n", done.message); })
      // The sbatch that comes next should show the change.
      .map([] { std::this_thread::sleep_for(3 * kBulletinLook); });
}

}  // namespace

void add_pause(CLI::App& app) {
  auto [command, options] = add_command(
      app, "pause", "Order no more machines; running jobs go on (admins only)",
      "scapacity pause a100 --reason 'quota review until Monday'", set_pause, Reads::kContacts);
  command.add_option("pool", options.request.pool, "Only this pool");
  command
      .add_option("-r,--reason", options.request.reason,
                  "One line for every user to read, in sbatch, why and status")
      ->type_name("TEXT");
  command.add_flag("--cancel-orders", options.request.cancel_orders,
                   "Also give up the orders that wait, and with them their places in the queue");
  add_json_flag(command, options.json);
}

void add_resume(CLI::App& app) {
  auto [command, options] = add_command(app, "resume", "End a pause (admins only)",
                                        "scapacity resume a100", set_pause, Reads::kContacts);
  options.request.paused = false;
  command.add_option("pool", options.request.pool, "Only this pool");
  add_json_flag(command, options.json);
}

}  // namespace capacity::cli
