#pragma once

// toml++ asserts on some malformed input that it then goes on to report, and a broken file must
// never abort slurmctld.
#define TOML_ASSERT(expression) static_cast<void>(0)
#define TOML_ENABLE_FORMATTERS 0
#define TOML_MAX_NESTED_VALUES 16
#include <toml++/toml.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/money.h"
#include "capacity/result.h"
#include "capacity/time.h"

namespace capacity {

// Reads one TOML table into typed fields. An absent key leaves its field alone. A problem is
// recorded with its line and reading goes on, so callers need no error handling. Keys that nobody
// asked for are unknown.
class TableReader {
 public:
  using Visit = std::function<void(TableReader&)>;

  // Parses a whole file and hands its top table to `visit`.
  static Result<> read_document(std::string_view text, std::string_view file, const Visit& visit);

  // The last part of the table's header: "a100" for [pool.a100].
  const std::string& name() const { return name_; }
  bool has(std::string_view key) const { return table_.contains(key); }
  bool has_text(std::string_view key, std::string_view text) const;
  void require(std::initializer_list<std::string_view> keys);

  // Each returns whether it set the field. A list may be written as its only item.
  bool read(std::string_view key, std::string& field);
  bool read(std::string_view key, std::vector<std::string>& field);
  bool read(std::string_view key, bool& field);
  bool read(std::string_view key, std::int64_t& field);
  bool read(std::string_view key, Money& field);
  bool read(std::string_view key, Seconds& field, Seconds least = 0s,
            Seconds most = kLongestDuration);
  // "never" leaves the field with no value.
  void read_or_never(std::string_view key, std::optional<Seconds>& field, Seconds least);
  bool read(std::string_view key, int& field, int least, int most);
  template <class T>
  bool read(std::string_view key, std::optional<T>& field) {
    T value{};
    if (!read(key, value)) return false;
    field = std::move(value);
    return true;
  }
  // `parse` maps the value as written, quoted or not, to a Result.
  template <class T, class Parse>
  bool read_with(std::string_view key, T& field, Parse parse) {
    const auto text = scalar(key);
    if (!text) return false;
    auto value = parse(*text);
    if (!value) return refuse(key, value.error());
    field = std::move(*value);
    return true;
  }

  // [key]
  void table(std::string_view key, const Visit& visit);
  // Every [key.NAME], in the file's order.
  void named_tables(std::string_view key, const Visit& visit);
  // Every [[key]].
  void table_list(std::string_view key, const Visit& visit);

  // Records a problem at a key, or at the table's header if the key is absent or empty. Always
  // returns false.
  bool refuse(std::string_view key, std::string_view problem);
  // For when an earlier problem leaves it open which keys are valid.
  void ignore_other_keys() { others_ignored_ = true; }
  // Whether the file has been free of problems so far.
  bool sound() const { return problems_.first.empty(); }

 private:
  struct Problems {
    std::string_view file;
    std::string first;
    std::string unknown_key;  // reported first: a misspelt key also looks like a missing one
  };

  TableReader(const toml::table& table, std::string path, std::string name, Problems& problems);
  const toml::node* find(std::string_view key);
  std::optional<std::string> scalar(std::string_view key);
  std::string path_of(std::string_view key) const;
  void enter(const toml::table& table, std::string_view key, const Visit& visit);
  void report_unknown_key();

  const toml::table& table_;
  std::string path_;
  std::string name_;
  Problems& problems_;
  std::vector<std::string> known_;
  bool others_ignored_ = false;
};

}  // namespace capacity
