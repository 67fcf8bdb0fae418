#include "ledger/history.h"

#include <algorithm>

#include "ledger/database.h"
#include "ledger/rows.h"

namespace capacity::history {
namespace {

using Row = Database::Row;

// A page takes a few hundredths of a second, and so does a round of pruning.
constexpr std::int64_t kRowsAtOnce = 1000;

enum Part { kFirst, kRuns, kStints, kLast };

// Each of these gives a body, the start of its time, and the owner of its run.
constexpr const char* kRunColumns =
    "SELECT body, submit, json_extract(body, '$.uid'), json_extract(body, '$.account'), ended, "
    "rowid FROM runs";
constexpr const char* kStintColumns =
    "SELECT s.body, s.began, json_extract(r.body, '$.uid'), json_extract(r.body, '$.account'), "
    "s.ended, s.rowid FROM {} s "
    "LEFT JOIN runs r ON {}";
constexpr const char* kOpenStints = R"((
  SELECT body, json_extract(body, '$.from') AS began, NULL AS ended, 0 AS rowid FROM (
    SELECT json_extract(body, '$.stint') AS body FROM machines WHERE live UNION ALL
    SELECT json_extract(body, '$.unused') FROM memory WHERE kind = 'source')
  WHERE body IS NOT NULL AND json_extract(body, '$.to') IS NULL))";

// A run is priced from its own machines, so an exclusive job's rows belong together, and so do all
// those of one warm node. Any other stint stands alone.
constexpr const char* kInPricingOrder = R"(
SELECT 0, rowid, iif(json_extract(body, '$.record.mode') = 'exclusive', job,
                     json_extract(body, '$.record.nodes[0].node')) AS unit
FROM runs WHERE (ended IS NULL OR ended >= ?1) AND submit <= ?2 UNION ALL
SELECT 1, rowid, coalesce(json_extract(body, '$.run.job'), nullif(json_extract(body, '$.node'), ''), -rowid)
FROM stints WHERE ended >= ?1 AND began <= ?2 UNION ALL
SELECT 2, body, coalesce(json_extract(body, '$.run.job'), json_extract(body, '$.node'))
FROM {} WHERE began <= ?2 ORDER BY unit)";

struct PageReader {
  Database& database;
  const Viewer& viewer;
  Period period;
  Books page{.whole = viewer.admin};

  bool may_see(const Row& row) const {
    return viewer.sees_all_jobs ||
           (!row.text(2).empty() &&
            viewer.may_see({static_cast<std::uint32_t>(row.number(2))}, std::string(row.text(3))));
  }

  void add_run(const Row& row) {
    if (from_epoch(row.number(1)) > period.to || !may_see(row)) return;
    auto run = from_row<Run>(row.text());
    page.runs.push_back(record_of(run));
  }

  // Which warm node had a machine when is no secret, and a job on it cannot be priced without that.
  void add_stint(const Row& row) {
    if (from_epoch(row.number(1)) > period.to) return;
    auto stint = from_row<Stint>(row.text());
    if (!viewer.admin) stint.price = {};
    if (!may_see(row) && !contains(viewer.coordinates, stint.account)) {
      if (stint.run || stint.node.empty()) return;
      stint.account.clear();
    }
    page.stints.push_back(std::move(stint));
  }

  std::string select_stints(const char* table) const {
    // Whoever sees all needs no owner. SQLite would scan every run for a plain "false".
    return fmt::format(
        kStintColumns, table,
        viewer.sees_all_jobs ? "r.rowid = 0" : "r.key = json_extract(s.body, '$.run')");
  }

  // Takes the next rows that had ended when the first page was read, in the order of their ends.
  Bookmark read_ended(Bookmark at) {
    const bool runs = at.part == kRuns;
    const auto select = runs ? kRunColumns : select_stints("stints");
    std::int64_t left = kRowsAtOnce;
    // SQLite seeks to a row among those that ended in one second only if it is asked for just
    // those.
    for (const char* next : {"{0}ended = ?1 AND {0}rowid > ?2", "{0}ended > ?1 AND ?2 >= 0"}) {
      const auto where = fmt::format(fmt::runtime(next), runs ? "" : "s.");
      database.run(fmt::format("{0} WHERE {1} ORDER BY {2}ended, {2}rowid LIMIT ?3", select, where,
                               runs ? "" : "s."),
                   {at.ended, at.row, left}, [&](const Row& row) {
                     --left;
                     at.ended = row.number(4);
                     at.row = row.number(5);
                     if (at.row <= (runs ? at.last_run : at.last_stint))
                       runs ? add_run(row) : add_stint(row);
                   });
    }
    return left == 0 ? at
                     : Bookmark{at.part + 1, to_epoch(period.from), 0, at.last_run, at.last_stint};
  }

  // Takes what is still open, and what has been written since the first page.
  void read_rest(const Bookmark& at) {
    const auto run = [&](const Row& row) { add_run(row); };
    const auto stint = [&](const Row& row) { add_stint(row); };
    const auto from = to_epoch(period.from);
    database.run(fmt::format("{} WHERE ended IS NULL", kRunColumns), {}, run);
    database.run(fmt::format("{} WHERE rowid > ? AND +ended >= ?", kRunColumns),
                 {at.last_run, from}, run);
    database.run(select_stints("stints") + " WHERE s.rowid > ? AND +s.ended >= ?",
                 {at.last_stint, from}, stint);
    database.run(select_stints(kOpenStints), {}, stint);
  }
};

}  // namespace

Result<Books> read_page(const std::filesystem::path& ledger, const Viewer& viewer, Period period,
                        Bookmark at) {
  return attempt("read", [&] {
    Database database(ledger);
    database.script("BEGIN");
    PageReader reader{database, viewer, period};
    if (at.part == kFirst) {
      at = {kRuns, to_epoch(period.from), 0, database.number("SELECT max(rowid) FROM runs"),
            database.number("SELECT max(rowid) FROM stints")};
    }
    if (at.part == kRuns) at = reader.read_ended(at);
    if (at.part == kStints) at = reader.read_ended(at);
    if (at.part == kLast) reader.read_rest(at);
    if (at.part == kRuns || at.part == kStints) reader.page.next = at;
    return std::move(reader.page);
  });
}

Result<> read_batches(const std::filesystem::path& ledger, Period period, const BatchVisit& visit) {
  return attempt("read", [&] {
    Database database(ledger);
    std::vector<Run> runs;
    std::vector<Stint> stints;
    std::string unit;
    const auto add_run = [&](const Row& row) { runs.push_back(from_row<Run>(row.text())); };
    const auto add_stint = [&](const Row& row) { stints.push_back(from_row<Stint>(row.text())); };
    database.run(
        fmt::format(kInPricingOrder, kOpenStints), {to_epoch(period.from), to_epoch(period.to)},
        [&](const Row& row) {
          if (row.text(2) != unit && std::ssize(runs) + std::ssize(stints) >= kRowsAtOnce)
            visit(std::exchange(runs, {}), std::exchange(stints, {}));
          unit = row.text(2);
          if (row.number(0) == 0)
            database.run("SELECT body FROM runs WHERE rowid = ?", {row.number(1)}, add_run);
          if (row.number(0) == 1)
            database.run("SELECT body FROM stints WHERE rowid = ?", {row.number(1)}, add_stint);
          if (row.number(0) == 2) stints.push_back(from_row<Stint>(row.text(1)));
        });
    visit(runs, std::move(stints));
  });
}

Result<std::vector<Event>> cloud_changes_since(const std::filesystem::path& ledger, Time from) {
  return attempt("read", [&] {
    std::vector<Event> events;
    Database(ledger).run(
        "SELECT body FROM events WHERE kind = 'cloud-change' AND time >= ? ORDER BY rowid",
        {to_epoch(from)}, [&](const Row& row) { events.push_back(from_row<Event>(row.text())); });
    return events;
  });
}

// A run that reaches out of the period needs all its stints, and a kept machine the run before it.
Result<Period> part_not_needed(const std::filesystem::path& ledger, Period billed) {
  return attempt("read", [&] {
    Database database(ledger);
    const auto from = to_epoch(billed.from);
    const auto to = to_epoch(billed.to);
    const auto time = [&](const std::string& sql, std::int64_t edge) {
      return from_epoch(database.number(sql, {edge}));
    };
    const auto first_needed =
        std::min(time("SELECT min(coalesce(min(submit), ?1), ?1) FROM runs WHERE ended IS NULL OR "
                      "ended >= ?1",
                      to),
                 time("SELECT min(coalesce(min(json_extract(body, '$.run.submit')), ?1), ?1) FROM "
                      "stints WHERE ended >= ?1 AND began < ?1 + 86400",
                      to));
    const auto last_needed =
        time("SELECT max(coalesce(max(ended), ?1), ?1) FROM runs WHERE ended >= ?1 AND submit < ?1",
             from);
    // The day on either side covers the moments by which Slurm's clock and ours differ.
    return Period{last_needed + kDay, first_needed - kDay};
  });
}

Result<bool> prune(const std::filesystem::path& ledger, Time before, Period not_needed) {
  return attempt("prune", [&] {
    Database database(ledger);
    int deleted = 0;
    const auto erase = [&](const char* table, const std::string& rows,
                           std::initializer_list<Database::Value> values) {
      deleted +=
          database.run(fmt::format("DELETE FROM {} WHERE rowid IN (SELECT rowid FROM {} LIMIT {})",
                                   table, rows, kRowsAtOnce),
                       values);
    };
    // These two have no index by time, but a row is written anew as it ends, so the oldest come
    // first.
    const auto oldest = [&](const char* table, const char* time) {
      return fmt::format(
          "(SELECT rowid, body FROM {} WHERE NOT live ORDER BY rowid LIMIT {}) WHERE "
          "json_extract(body, '$.{}') < ?",
          table, kRowsAtOnce, time);
    };
    erase("orders", oldest("orders", "withdrawn"), {to_epoch(before)});
    erase("machines", oldest("machines", "since"), {to_epoch(before)});
    erase("events", "events WHERE kind IN ('note', 'cloud-change', 'alert') AND time < ?",
          {to_epoch(before)});
    const std::initializer_list<Database::Value> span{to_epoch(not_needed.from),
                                                      to_epoch(not_needed.to)};
    erase("runs", "runs WHERE ended >= ?1 AND ended < ?2 AND submit >= ?1 AND NOT live", span);
    erase("stints", "stints WHERE ended >= ?1 AND ended < ?2 AND began >= ?1", span);
    return deleted > 0;
  });
}

}  // namespace capacity::history
