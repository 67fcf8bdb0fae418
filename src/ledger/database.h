#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace capacity {

// One SQLite connection. Failures are thrown, and the ledger turns them into results.
class Database {
 public:
  using Value = std::variant<std::int64_t, std::string>;
  // Gets a row's first two columns as text.
  using Row = std::function<void(std::string_view, std::string_view)>;

  explicit Database(const std::string& path);
  ~Database();
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  void script(const char* sql);
  void run(const std::string& sql, std::initializer_list<Value> values = {}, const Row& row = {});
  // Rolls back if `work` throws.
  void transaction(const std::function<void()>& work);

 private:
  void check(int status) const;

  sqlite3* connection_ = nullptr;
  std::map<std::string, sqlite3_stmt*> statements_;
};

}  // namespace capacity
