#include "ledger/database.h"

#include <sqlite3.h>
#include <memory>

namespace capacity {

std::string_view Database::Row::text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  return text == nullptr ? "" : text;
}

std::int64_t Database::Row::number(int column) const {
  return sqlite3_column_int64(statement_, column);
}

Database::Database(const std::string& path) {
  const int status = sqlite3_open(path.c_str(), &connection_);
  if (status == SQLITE_OK && sqlite3_busy_timeout(connection_, 2000) == SQLITE_OK) return;
  sqlite3_close(connection_);
  throw std::runtime_error(sqlite3_errstr(status));
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

void Database::check(int status) const {
  if (status != SQLITE_OK && status != SQLITE_DONE) {
    throw std::runtime_error(sqlite3_errmsg(connection_));
  }
}

void Database::script(const char* sql) {
  check(sqlite3_exec(connection_, sql, nullptr, nullptr, nullptr));
}

int Database::run(const std::string& sql, std::initializer_list<Value> values, const Visit& visit) {
  auto*& statement = statements_[sql];
  if (statement == nullptr) {
    check(sqlite3_prepare_v2(connection_, sql.c_str(), -1, &statement, nullptr));
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> reset(statement, sqlite3_reset);
  int index = 0;
  for (const auto& value : values) {
    const auto* text = std::get_if<std::string>(&value);
    check(text == nullptr ? sqlite3_bind_int64(statement, ++index, std::get<std::int64_t>(value))
                          : sqlite3_bind_text(statement, ++index, text->data(),
                                              static_cast<int>(text->size()), nullptr));
  }
  int status = 0;
  while ((status = sqlite3_step(statement)) == SQLITE_ROW) {
    if (visit) visit(Row(statement));
  }
  check(status);
  return sqlite3_changes(connection_);
}

std::int64_t Database::number(const std::string& sql, std::initializer_list<Value> values) {
  std::int64_t number = 0;
  run(sql, values, [&](const Row& row) { number = row.number(); });
  return number;
}

void Database::transaction(const std::function<void()>& work) {
  script("BEGIN");
  try {
    work();
    script("COMMIT");
  } catch (...) {
    // SQLite may have rolled back by itself, so this may fail too.
    sqlite3_exec(connection_, "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

}  // namespace capacity
