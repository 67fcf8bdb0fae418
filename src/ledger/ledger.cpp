#include "ledger/ledger.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <cstring>
#include <functional>

#include "capacity/text.h"
#include "ledger/schema.h"
#include "ledger/state_json.h"
#include "model/amend.h"

namespace capacity {
namespace {

enum class Kept { kForGood, kWhileLive };

// Calls `visit(name, kept, member)` for each stored part of State.
template <class Visit>
void for_each_part(Visit visit) {
  visit("orders", Kept::kForGood, &State::orders);
  visit("machines", Kept::kForGood, &State::machines);
  visit("runs", Kept::kForGood, &State::runs);
  visit("job", Kept::kWhileLive, &State::jobs);
  visit("spent", Kept::kWhileLive, &State::spent);
  visit("search", Kept::kWhileLive, &State::searches);
  visit("source", Kept::kWhileLive, &State::sources);
  visit("node", Kept::kWhileLive, &State::nodes);
  visit("warm-peak", Kept::kWhileLive, &State::warm_peaks);
  visit("window", Kept::kWhileLive, &State::windows);
  visit("alert", Kept::kWhileLive, &State::alerts);
  visit("pause", Kept::kWhileLive, &State::paused);
}

template <class Map>
void load_part(Database& database, const std::string& name, Kept kept, Map& part) {
  const auto add = [&](std::string_view key, std::string_view body) {
    part.emplace(Json::parse(key).get<typename Map::key_type>(),
                 Json::parse(body).get<typename Map::mapped_type>());
  };
  if (kept == Kept::kForGood) {
    database.run("SELECT key, body FROM " + name + " WHERE live", {}, add);
  } else {
    database.run("SELECT key, body FROM memory WHERE kind = ?", {name}, add);
  }
}

// The keys whose values are new, changed or gone.
template <class Map>
std::vector<typename Map::key_type> differences(const Map& before, const Map& after) {
  std::vector<typename Map::key_type> keys;
  auto old = before.begin();
  for (const auto& [key, value] : after) {
    for (; old != before.end() && old->first < key; ++old) keys.push_back(old->first);
    const bool is_new = old == before.end() || key < old->first;
    if (is_new || old->second != value) keys.push_back(key);
    if (!is_new) ++old;
  }
  for (; old != before.end(); ++old) keys.push_back(old->first);
  return keys;
}

template <class Map>
void save_row(Database& database, const std::string& name, Kept kept, const Map& part,
              const typename Map::key_type& key) {
  const auto row = part.find(key);
  if (row != part.end() && kept == Kept::kForGood) {
    database.run("REPLACE INTO " + name + " VALUES (?, 1, ?)",
                 {dump_json(key), dump_json(row->second)});
  } else if (row != part.end()) {
    database.run("REPLACE INTO memory VALUES (?, ?, ?)",
                 {name, dump_json(key), dump_json(row->second)});
  } else if (kept == Kept::kForGood) {
    database.run("UPDATE " + name + " SET live = 0 WHERE key = ?", {dump_json(key)});
  } else {
    database.run("DELETE FROM memory WHERE kind = ? AND key = ?", {name, dump_json(key)});
  }
}

template <class Map>
void copy_row(const Map& from, Map& to, const typename Map::key_type& key) {
  to.erase(key);
  if (const auto row = from.find(key); row != from.end()) to.insert(*row);
}

template <class Work>
auto attempt(std::string_view what, Work work) -> Result<decltype(work())> {
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const std::exception& e) {
    return fail("cannot {} the ledger: {}", what, e.what());
  }
}

template <class T>
Result<std::vector<T>> select(Database& database, const std::string& sql,
                              std::initializer_list<Database::Value> values) {
  return attempt("read", [&] {
    std::vector<T> rows;
    database.run(sql, values, [&](std::string_view body, std::string_view) {
      rows.push_back(Json::parse(body).get<T>());
    });
    return rows;
  });
}

std::optional<Run> first_run(const std::vector<Run>& runs) {
  return runs.empty() ? std::nullopt : std::optional(runs.front());
}

State load_state(Database& database) {
  State state;
  for_each_part([&](const std::string& name, Kept kept, auto member) {
    load_part(database, name, kept, state.*member);
  });
  return state;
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
    ledger->committed_ = load_state(*ledger->database_);
    return ledger;
  });
  if (!opened) return fail("{} ({}). Nothing in it was changed", opened.error(), path.string());
  return opened;
}

Result<std::unique_ptr<const Ledger>> Ledger::snapshot(const std::filesystem::path& path) {
  return attempt("read", [&] {
    std::unique_ptr<Ledger> ledger(new Ledger(Descriptor(), std::make_unique<Database>(path)));
    ledger->database_->script("BEGIN");
    ledger->committed_ = load_state(*ledger->database_);
    return std::unique_ptr<const Ledger>(std::move(ledger));
  });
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
      auto state = copy.committed_ = load_state(*copy.database_);
      const auto closed = forget_orders(state, now);
      if (const auto done = copy.commit(state, closed, {}); !done)
        throw std::runtime_error(done.error());
    });
  });
}

Result<> Ledger::commit(const State& state, const std::vector<Stint>& closed,
                        const std::vector<Event>& events) {
  // Only what has changed is written and copied, since a large site's state takes long to copy.
  struct Change {
    std::function<void()> save;
    std::function<void()> remember;
  };
  std::vector<Change> changes;
  for_each_part([&](const char* name, Kept kept, auto member) {
    for (const auto& key : differences(committed_.*member, state.*member)) {
      changes.push_back(
          {[=, this, &state] { save_row(*database_, name, kept, state.*member, key); },
           [=, this, &state] { copy_row(state.*member, committed_.*member, key); }});
    }
  });
  if (changes.empty() && closed.empty() && events.empty()) return {};
  return attempt("write", [&] {
    database_->transaction([&] {
      for (const auto& change : changes) change.save();
      for (const auto& stint : closed) {
        database_->run("INSERT INTO stints VALUES (?, ?, ?)",
                       {to_epoch(stint.from), to_epoch(*stint.to), dump_json(stint)});
      }
      for (const auto& event : events) {
        database_->run(
            "INSERT INTO events VALUES (?, ?, ?)",
            {to_epoch(event.time), Json(event.kind).get<std::string>(), dump_json(event)});
      }
    });
    for (const auto& change : changes) change.remember();
  });
}

Result<std::string> Ledger::config_text() const {
  return attempt("read", [&] {
    std::string text;
    database_->run("SELECT body FROM memory WHERE kind = 'config'", {},
                   [&](std::string_view body, std::string_view) { text = body; });
    return text;
  });
}

Result<> Ledger::keep_config_text(const std::string& text) {
  return attempt("write",
                 [&] { database_->run("REPLACE INTO memory VALUES ('config', '', ?)", {text}); });
}

Result<std::optional<Run>> Ledger::find_run(JobId job, int restarts) const {
  return select<Run>(*database_,
                     "SELECT body FROM runs WHERE job = ? AND json_extract(body, '$.restarts') = ? "
                     "ORDER BY submit DESC LIMIT 1",
                     {std::int64_t{job.value}, std::int64_t{restarts}})
      .map(first_run);
}

Result<std::optional<Run>> Ledger::latest_run(const std::string& label) const {
  return select<Run>(
             *database_,
             "SELECT body FROM runs WHERE label = ? OR job = ? ORDER BY submit DESC LIMIT 1",
             {label, parse_count(label).value_or(0)})
      .map(first_run);
}

Result<std::vector<Run>> Ledger::runs_between(Time from, Time to) const {
  return select<Run>(*database_,
                     "SELECT body FROM runs WHERE (ended IS NULL OR ended >= ?) AND submit <= ?",
                     {to_epoch(from), to_epoch(to)});
}

Result<std::vector<Stint>> Ledger::stints_between(Time from, Time to) const {
  auto stints = select<Stint>(
      *database_, "SELECT body FROM stints WHERE ended >= ? AND began <= ? ORDER BY rowid",
      {to_epoch(from), to_epoch(to)});
  if (!stints) return stints;
  const auto add_open = [&](const Stint& stint) {
    if (!stint.to && stint.from <= to) stints->push_back(stint);
  };
  for (const auto& [id, machine] : committed_.machines) add_open(machine.stint);
  for (const auto& [name, source] : committed_.sources) {
    if (source.unused) add_open(*source.unused);
  }
  return stints;
}

Result<std::vector<Event>> Ledger::cloud_changes_since(Time from) const {
  return select<Event>(
      *database_,
      "SELECT body FROM events WHERE kind = 'cloud-change' AND time >= ? ORDER BY rowid",
      {to_epoch(from)});
}

}  // namespace capacity
