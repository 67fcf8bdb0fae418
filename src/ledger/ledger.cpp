#include "ledger/ledger.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <cstring>

#include "capacity/text.h"
#include "ledger/rows.h"
#include "ledger/schema.h"
#include "model/amend.h"

namespace capacity {
namespace {

// Release 0.1 could let a run go before it had stored its end, and then listed it for every month.
// It also had `hurry` for a move after a loss.
constexpr const char* kMendOldRows = R"(
UPDATE runs SET body = json_set(body, '$.ended', coalesce(
  json_extract(body, '$.record.nodes[0].closed'), json_extract(body, '$.started'), json_extract(body, '$.allocated')))
WHERE ended IS NULL AND NOT live;
UPDATE memory SET body = json_set(json_remove(body, '$.hurry'), '$.move', json('{"cause":"loss","restarts":65535}'))
WHERE kind = 'job' AND json_extract(iif(kind = 'job', body, '{}'), '$.hurry'))";

template <class Row>
void load_history_table(Database& database, const std::string& name, auto& owner) {
  database.run("SELECT key, body FROM " + name + " WHERE live", {},
               [&](const Database::Row& stored) {
                 auto row = from_row<Row>(stored.text(1));
                 if constexpr (std::is_same_v<Row, Machine>)
                   row.id = from_row<MachineId>(stored.text(0));
                 owner.put(std::move(row));
               });
}

template <class Key, class Row>
void load_memory(Database& database, const std::string& kind, Table<Key, Row>& table) {
  database.run("SELECT key, body FROM memory WHERE kind = ?", {kind},
               [&](const Database::Row& stored) {
                 table.edit(from_row<Key>(stored.text(0))) = from_row<Row>(stored.text(1));
               });
}

// A row that has left the live state is stored as it was last, which a commit may never have seen.
template <class Key, class Row>
void save_history_table(Database& database, const std::string& name, const Table<Key, Row>& table) {
  for (const auto& [key, change] : table.changes()) {
    const auto* live = table.find(key);
    const Row& row = live != nullptr ? *live : *change.erased;
    if (change.before != row) {
      database.run("REPLACE INTO " + name + " VALUES (?, ?, ?)",
                   {to_row(key), std::int64_t{live != nullptr}, to_row(row)});
    } else if (live == nullptr) {
      database.run("UPDATE " + name + " SET live = 0 WHERE key = ?", {to_row(key)});
    }
  }
}

template <class Key, class Row>
void save_memory(Database& database, const std::string& kind, const Table<Key, Row>& table) {
  for (const auto& [key, change] : table.changes()) {
    const auto* row = table.find(key);
    if (row == nullptr) {
      database.run("DELETE FROM memory WHERE kind = ? AND key = ?", {kind, to_row(key)});
    } else if (change.before != *row) {
      database.run("REPLACE INTO memory VALUES (?, ?, ?)", {kind, to_row(key), to_row(*row)});
    }
  }
}

template <class Value>
Result<std::optional<Value>> select_one(Database& database, const std::string& sql,
                                        std::initializer_list<Database::Value> values) {
  return attempt("read", [&] {
    std::optional<Value> found;
    database.run(sql, values,
                 [&](const Database::Row& row) { found = from_row<Value>(row.text()); });
    return found;
  });
}

}  // namespace

Ledger::Ledger(Descriptor lock, std::unique_ptr<Database> database)
    : lock_(std::move(lock)), database_(std::move(database)) {}

Ledger::~Ledger() = default;

Result<std::unique_ptr<Ledger>> Ledger::open(const std::filesystem::path& path) {
  // SQLite gives its journal the mode of this file.
  Descriptor lock(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock || fchmod(lock.get(), 0600) != 0) {
    return fail(
        "cannot open the ledger {}: {}; its folder must exist and belong to the broker's user",
        path.string(), std::strerror(errno));
  }
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return fail("another capacityd holds the ledger {}; stop that one first", path.string());
  }
  auto opened = attempt("open", [&] {
    std::unique_ptr<Ledger> ledger(new Ledger(std::move(lock), std::make_unique<Database>(path)));
    upgrade_ledger(*ledger->database_, path);
    ledger->database_->script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
    ledger->database_->script(kMendOldRows);
    return ledger;
  });
  if (!opened) return fail("{} ({}). Nothing in it was changed", opened.error(), path.string());
  return opened;
}

Result<> Ledger::back_up(const std::filesystem::path& path, const std::filesystem::path& to,
                         Time now) {
  if (access(path.c_str(), R_OK | W_OK) != 0) {
    return fail("cannot open the ledger {}: {}; run this on the broker's host, as its user or root",
                path.string(), std::strerror(errno));
  }
  return attempt("back up", [&] {
    Database database(path);
    copy_ledger(database, to, [&](const std::filesystem::path& draft) {
      Ledger copy(Descriptor(), std::make_unique<Database>(draft));
      auto state = copy.load();
      const auto done = state.and_then(
          [&](State& live) { return copy.commit(live, forget_orders(live, now), {}); });
      if (!done) throw std::runtime_error(done.error());
    });
  });
}

Result<State> Ledger::load() const {
  return attempt("read", [&] {
    State state;
    load_history_table<Order>(*database_, "orders", state.fleet);
    load_history_table<Machine>(*database_, "machines", state.fleet);
    load_history_table<Run>(*database_, "runs", state.jobs.runs);
    State::for_each_plain_table(
        state, [&](const char* kind, auto& table) { load_memory(*database_, kind, table); });
    state.settle();
    return state;
  });
}

// A transaction that turns out to change nothing does not touch the disk.
Result<> Ledger::commit(State& state, const std::vector<Stint>& closed,
                        const std::vector<Event>& events) {
  return attempt("write", [&] {
    database_->transaction([&] {
      save_history_table(*database_, "orders", state.fleet.orders());
      save_history_table(*database_, "machines", state.fleet.machines());
      save_history_table(*database_, "runs", state.jobs.runs.all());
      State::for_each_plain_table(state, [&](const char* kind, const auto& table) {
        save_memory(*database_, kind, table);
      });
      for (const auto& stint : closed) {
        database_->run("INSERT INTO stints VALUES (?, ?, ?)",
                       {to_epoch(stint.from), to_epoch(*stint.to), to_row(stint)});
      }
      for (const auto& event : events) {
        database_->run(
            "INSERT INTO events VALUES (?, ?, ?)",
            {to_epoch(event.time), RowJson(event.kind).get<std::string>(), to_row(event)});
      }
    });
    state.settle();
  });
}

Result<std::optional<Config>> Ledger::last_config() const {
  return select_one<Config>(*database_, "SELECT body FROM memory WHERE kind = 'terms'", {});
}

Result<> Ledger::keep_config(const Config& config) {
  return attempt("write", [&] {
    database_->run("REPLACE INTO memory VALUES ('terms', '', ?)", {to_row(config)});
  });
}

Result<std::string> Ledger::last_config_text() const {
  return attempt("read", [&] {
    std::string text;
    database_->run("SELECT body FROM memory WHERE kind = 'config'", {},
                   [&](const Database::Row& row) { text = row.text(); });
    return text;
  });
}

Result<std::optional<Run>> Ledger::find_run(JobId job, int restarts) const {
  return select_one<Run>(*database_,
                         "SELECT body FROM runs WHERE job = ? AND json_extract(body, '$.restarts') "
                         "= ? ORDER BY submit DESC LIMIT 1",
                         {std::int64_t{job.value}, std::int64_t{restarts}});
}

Result<std::optional<Run>> Ledger::latest_run(const std::string& label) const {
  return select_one<Run>(
      *database_, "SELECT body FROM runs WHERE label = ? OR job = ? ORDER BY submit DESC LIMIT 1",
      {label, parse_count(label).value_or(0)});
}

}  // namespace capacity
