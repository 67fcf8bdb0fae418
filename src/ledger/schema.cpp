#include "ledger/schema.h"

#include <fcntl.h>
#include <array>
#include <cstring>

#include "capacity/result.h"
#include "system/descriptor.h"

namespace capacity {
namespace {

// Bodies are JSON. Orders, machines and runs stay as history once they are no longer live, and
// `memory` holds only what is live.
constexpr const char* kFormat1 = R"(
CREATE TABLE orders (key TEXT PRIMARY KEY, live INTEGER NOT NULL, body TEXT NOT NULL);
CREATE TABLE machines (key TEXT PRIMARY KEY, live INTEGER NOT NULL, body TEXT NOT NULL);
CREATE TABLE runs (key TEXT PRIMARY KEY, live INTEGER NOT NULL, body TEXT NOT NULL,
  job INTEGER AS (json_extract(body, '$.record.key.job')),
  label TEXT AS (json_extract(body, '$.label')),
  submit INTEGER AS (json_extract(body, '$.record.key.submit')),
  ended INTEGER AS (json_extract(body, '$.ended')));
CREATE TABLE memory (kind TEXT, key TEXT, body TEXT NOT NULL, PRIMARY KEY (kind, key));
CREATE TABLE stints (began INTEGER NOT NULL, ended INTEGER NOT NULL, body TEXT NOT NULL);
CREATE TABLE events (time INTEGER NOT NULL, kind TEXT NOT NULL, body TEXT NOT NULL);
CREATE INDEX live_orders ON orders (live) WHERE live;
CREATE INDEX live_machines ON machines (live) WHERE live;
CREATE INDEX live_runs ON runs (live) WHERE live;
CREATE INDEX runs_by_job ON runs (job);
CREATE INDEX runs_by_label ON runs (label);
CREATE INDEX runs_by_end ON runs (ended);
CREATE INDEX stints_by_end ON stints (ended);
CREATE INDEX events_by_time ON events (kind, time);
)";

}  // namespace

std::span<const char* const> ledger_formats() {
  static constexpr std::array kFormats{kFormat1};
  return kFormats;
}

void upgrade_ledger(Database& database, const std::filesystem::path& path,
                    std::span<const char* const> formats) {
  const auto format = static_cast<std::size_t>(database.number("PRAGMA user_version"));
  if (format > formats.size()) {
    throw std::runtime_error(fmt::format(
        "it has format {}, from a newer release than this, which reads {}; install that release, "
        "or restore the copy that it made before upgrading",
        format, formats.size()));
  }
  if (format == 0 && database.number("SELECT count(*) FROM sqlite_master") > 0) {
    throw std::runtime_error("it is another program's database; correct ledger in [broker]");
  }
  if (format == formats.size()) return;
  if (format > 0) {
    // One left by an upgrade that failed or was undone may lack what has happened since.
    const auto copy = fmt::format("{}.format{}", path.string(), format);
    std::filesystem::remove(copy);
    copy_ledger(database, copy);
  }
  database.transaction([&] {
    for (const char* step : formats.subspan(format)) database.script(step);
    database.script(fmt::format("PRAGMA user_version = {}", formats.size()).c_str());
  });
}

void copy_ledger(Database& database, const std::filesystem::path& to,
                 const std::function<void(const std::filesystem::path&)>& finish) {
  const auto refuse = [&](const char* cause) {
    throw std::runtime_error(fmt::format("{}: {}", to.string(), cause));
  };
  if (std::filesystem::exists(to)) refuse("it exists already; name a new file");
  auto draft = to.string() + ".XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) refuse(std::strerror(errno));
  try {
    // Made absolute, or SQLite would read a name that starts with "file:" as a URI.
    database.run("VACUUM INTO ?", {std::filesystem::absolute(draft).string()});
    if (finish) finish(draft);
    if (fsync(file.get()) != 0) refuse(std::strerror(errno));
    std::filesystem::rename(draft, to);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace capacity
