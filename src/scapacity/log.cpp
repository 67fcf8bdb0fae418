#include "scapacity/command.h"
#include "scapacity/table.h"
#include "system/clock.h"

namespace capacity::cli {
namespace {

struct LogOptions {
  std::string since = "7d";
  bool json = false;
};

Result<Time> parse_since(const std::string& text) {
  if (auto time = parse_time(text)) return time;
  if (const auto ago = parse_duration(text)) return wall_clock() - *ago;
  return fail("--since takes a duration like 12h, or a time like 2027-01-31T09:00:00Z");
}

Result<> show_log(const Config& config, const LogOptions& options) {
  const auto from = parse_since(options.since);
  if (!from) return tl::unexpected(from.error());
  return show_reply(config, api::GetLog{*from}, options.json, [](const std::vector<Event>& events) {
    Table table({"TIME", "SOURCE", "FOR", "CHANGE"});
    for (const auto& event : events) {
      table.add({local_time(event.time), event.topic, event.purpose, event.text});
    }
    fmt::print("{}", table.text());
  });
}

}  // namespace

void add_log(CLI::App& app) {
  auto [command, options] =
      add_command(app, "log", "List every change made in a cloud, and for which job (admins only)",
                  "scapacity log --since 12h", show_log, Reads::kContacts);
  command.add_option("--since", options.since, "How far back, as a duration or an RFC 3339 time")
      ->capture_default_str();
  add_json_flag(command, options.json);
}

}  // namespace capacity::cli
