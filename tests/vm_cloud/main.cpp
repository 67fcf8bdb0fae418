// A stand-in cloud whose machines are virtual ones, which tests/long/vm/site boots for it.
// Usage: vm_cloud CONFIG FOLDER SITE_PROGRAM    CONFIG has the machine types that the cloud sells.
#include <iostream>
#include <thread>

#include "capacity/text.h"
#include "config/load.h"
#include "sandbox/clouds/stand_in.h"
#include "system/files.h"
#include "system/process.h"

namespace capacity {
namespace {

namespace fs = std::filesystem;

void serve(const Config& config, const fs::path& folder, const std::string& site) {
  const auto ask_site = [&](const Command& words) {
    Command command{site, folder};
    command.insert(command.end(), words.begin(), words.end());
    return std::string(trim(run_program(command).value().output));
  };
  const standins::Hardware hardware{
      [&](const Pool& pool) {
        return ask_site({"boot", std::to_string(pool.cpus), std::to_string(pool.gpus)});
      },
      [&](const std::string& address) {
        ask_site({"halt", address});
      }};
  const auto cloud =
      standins::make_stand_in({config.clouds.begin()->second, folder / "cloud", hardware}).value();
  for (const auto& pool : config.pools) cloud->add_source(pool, pool.sources.front());
  std::string keys;
  const auto connection = cloud->connection();
  for (const auto& [key, value] : connection.values) keys += key + '=' + connection.get(key) + '\n';
  if (!write_file(folder / "connection", keys)) return;

  for (;; std::this_thread::sleep_for(500ms)) {
    for (const auto& machine : fs::directory_iterator(folder / "off")) {
      cloud->powered_off(machine.path().filename());
      fs::remove(machine.path());
    }
    if (!write_file(folder / "billable", join(cloud->billable(), "\n"))) return;
  }
}

}  // namespace
}  // namespace capacity

int main(int argc, char** argv) {
  const auto config = capacity::load_config(argc == 4 ? argv[1] : "");
  if (config) capacity::serve(*config, argv[2], argv[3]);
  std::cerr << (config ? "cannot write in the folder" : config.error()) << '\n';
  return 1;
}
