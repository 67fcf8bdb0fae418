#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>

#include "capacity/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace capacity {

// One SQLite connection. Failures are thrown, and attempt() turns them into results.
class Database {
 public:
  using Value = std::variant<std::int64_t, std::string>;
  // One row of a result, valid during the call that gets it. A NULL is read as "" or 0.
  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    std::string_view text(int column = 0) const;
    std::int64_t number(int column = 0) const;

   private:
    sqlite3_stmt* statement_;
  };
  using Visit = std::function<void(const Row&)>;

  explicit Database(const std::string& path);
  ~Database();
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  void script(const char* sql);
  // Returns how many rows the statement changed, if it is one that changes rows.
  int run(const std::string& sql, std::initializer_list<Value> values = {},
          const Visit& visit = {});
  // The first column of the last row, or 0 if there is none.
  std::int64_t number(const std::string& sql, std::initializer_list<Value> values = {});
  // Rolls back if `work` throws.
  void transaction(const std::function<void()>& work);

 private:
  void check(int status) const;

  sqlite3* connection_ = nullptr;
  std::map<std::string, sqlite3_stmt*> statements_;
};

// Runs `work`, and turns what it throws into the sentence "cannot VERB the ledger: ...".
template <class Work>
auto attempt(std::string_view verb, Work work) -> Result<decltype(work())> {
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const std::exception& e) {
    return fail("cannot {} the ledger: {}", verb, e.what());
  }
}

}  // namespace capacity
