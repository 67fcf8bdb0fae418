#include "scapacity/command.h"

namespace capacity::cli {
namespace {

struct ReleaseOptions {
  api::Release request;
  bool json = false;
};

Result<> release_kept(const Config& config, const ReleaseOptions& options) {
  return show_reply(config, options.request, options.json,
                    [](const api::Done& done) { fmt::print("{}\n", done.message); });
}

}  // namespace

void add_release(CLI::App& app) {
  auto [command, options] =
      add_command(app, "release", "Stop paying for machines that are kept for your next job",
                  "scapacity release 42", release_kept, Reads::kContacts);
  command.add_option("job", options.request.job, "Only those kept after this job");
  command.add_option("-u,--user", options.request.user, "Another user's (admins only)");
  add_json_flag(command, options.json);
}

}  // namespace capacity::cli
