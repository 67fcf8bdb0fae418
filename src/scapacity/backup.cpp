#include "ledger/ledger.h"
#include "scapacity/command.h"
#include "system/clock.h"

namespace capacity::cli {
namespace {

struct BackupOptions {
  std::string file;
};

Result<> back_up_ledger(const Config& config, const BackupOptions& options) {
  return Ledger::back_up(config.broker.ledger, options.file, wall_clock());
}

}  // namespace

void add_backup(CLI::App& app) {
  auto [command, options] = add_command(
      app, "backup", "Copy the ledger, on the broker's host; the broker may keep running",
      "sudo scapacity backup /var/backups/ledger-$(date +%F).db", back_up_ledger, Reads::kContacts);
  command.add_option("file", options.file, "A new file, which only its owner can read")->required();
}

}  // namespace capacity::cli
