#include "config/table_reader.h"

#include <algorithm>
#include <cstdlib>

#include "capacity/text.h"

namespace capacity {
namespace {

// toml++ recurses once for each level of a key, and slurmctld's stack must hold that.
constexpr std::ptrdiff_t kMostDotsInKeys = 256;
// Some checks compare each table of a list with every other.
constexpr std::size_t kMostTables = 10'000;

// A key stands in a header, or else before an equals sign on its line.
bool has_deep_key(std::string_view line) {
  const bool is_header = line.find('[') < line.find('=');
  const auto keys = is_header ? line : line.substr(0, line.rfind('=') + 1);
  return std::ranges::count(keys, '.') > kMostDotsInKeys;
}

std::vector<std::string_view> keys_in_file_order(const toml::table& table) {
  std::vector<std::string_view> keys;
  for (const auto& entry : table) keys.push_back(entry.first.str());
  std::ranges::sort(keys, [&](std::string_view a, std::string_view b) {
    return table.get(a)->source().begin < table.get(b)->source().begin;
  });
  return keys;
}

std::string at_line(std::string_view file, const toml::source_region& where,
                    std::string_view problem) {
  return fmt::format("{}:{}: {}", file, std::max(where.begin.line, 1U), problem);
}

// Slurm reads a bare number as minutes, but few who write `poll = 10` mean that.
Result<Seconds> parse_duration_with_unit(std::string_view text) {
  if (parse_count(trim(text)).value_or(0) == 0) return parse_duration(text);
  return fail(R"({0} has no unit; write "{0}s", "{0}m", "{0}h" or "{0}d")", trim(text));
}

}  // namespace

Result<> TableReader::read_document(std::string_view text, std::string_view file,
                                    const Visit& visit) {
  if (text.find('\0') != std::string_view::npos) {
    return fail("{}:1: this is not UTF-8 text; save the file as UTF-8", file);
  }
  const auto lines = split(text, '\n');
  if (const auto deep = std::ranges::find_if(lines, has_deep_key); deep != lines.end()) {
    return fail("{}:{}: a key has over {} dots, and no setting has more than a few; mend this line",
                file, deep - lines.begin() + 1, kMostDotsInKeys);
  }
  toml::table document;
  try {
    document = toml::parse(text);
  } catch (const toml::parse_error& error) {
    return tl::unexpected(
        at_line(file, error.source(), "not valid TOML: " + one_line(error.description())));
  }
  // A file that is being rewritten is empty for a moment, and must not pass for a valid one.
  if (document.empty()) return fail("{}:1: the file sets nothing", file);
  Problems problems{.file = file};
  TableReader top(document, "", "", problems);
  visit(top);
  top.report_unknown_key();
  if (!problems.unknown_key.empty()) return tl::unexpected(problems.unknown_key);
  if (!problems.first.empty()) return tl::unexpected(problems.first);
  return {};
}

TableReader::TableReader(const toml::table& table, std::string path, std::string name,
                         Problems& problems)
    : table_(table), path_(std::move(path)), name_(std::move(name)), problems_(problems) {}

bool TableReader::has_text(std::string_view key, std::string_view text) const {
  return lower(table_[key].value_or(std::string_view())) == text;
}

void TableReader::require(std::initializer_list<std::string_view> keys) {
  for (const auto key : keys) {
    if (!has(key)) refuse(key, "this key is required; add it");
  }
}

bool TableReader::read(std::string_view key, std::string& field) {
  const auto* node = find(key);
  if (node == nullptr) return false;
  if (!node->is_string()) return refuse(key, "must be text, in double quotes");
  field = node->as_string()->get();
  return true;
}

bool TableReader::read(std::string_view key, std::vector<std::string>& field) {
  const auto* node = find(key);
  if (node == nullptr) return false;
  if (node->is_string()) {
    field = {node->as_string()->get()};
    return true;
  }
  const auto* items = node->as_array();
  if (items == nullptr || !(items->empty() || items->is_homogeneous(toml::node_type::string))) {
    return refuse(key, R"(must be a list of texts, like ["a", "b"])");
  }
  field.clear();
  for (const auto& item : *items) field.push_back(item.as_string()->get());
  return true;
}

void TableReader::read_or_never(std::string_view key, std::optional<Seconds>& field,
                                Seconds least) {
  if (has_text(key, "never")) {
    find(key);
    field.reset();
  } else if (Seconds time{}; read(key, time, least)) {
    field = time;
  }
}

bool TableReader::read(std::string_view key, bool& field) {
  const auto* node = find(key);
  if (node == nullptr) return false;
  if (!node->is_boolean()) return refuse(key, "must be true or false, without quotes");
  field = node->as_boolean()->get();
  return true;
}

bool TableReader::read(std::string_view key, std::int64_t& field) {
  const auto* node = find(key);
  if (node == nullptr) return false;
  if (!node->is_integer()) return refuse(key, "must be a whole number, without quotes");
  field = node->as_integer()->get();
  return true;
}

bool TableReader::read(std::string_view key, Money& field) {
  return read_with(key, field, parse_money);
}

bool TableReader::read(std::string_view key, Seconds& field, Seconds least, Seconds most) {
  return read_with(key, field, [&](std::string_view text) -> Result<Seconds> {
    auto duration = parse_duration_with_unit(text);
    if (duration && *duration < least) return fail("must be at least {}", format_duration(least));
    if (duration && *duration > most) return fail("must be at most {}", format_duration(most));
    return duration;
  });
}

bool TableReader::read(std::string_view key, int& field, int least, int most) {
  std::int64_t value = 0;
  if (!read(key, value)) return false;
  if (value < least || value > most) {
    return refuse(key, fmt::format("must be from {} to {}, not {}", least, most, value));
  }
  field = static_cast<int>(value);
  return true;
}

void TableReader::table(std::string_view key, const Visit& visit) {
  const auto* node = find(key);
  if (node == nullptr) return;
  if (node->is_table()) return enter(*node->as_table(), key, visit);
  refuse(key, fmt::format("must be a table; start it with [{}]", path_of(key)));
}

void TableReader::named_tables(std::string_view key, const Visit& visit) {
  const auto misplaced = fmt::format("needs a name; start each with [{}.NAME]", path_of(key));
  if (table_[key].is_array()) refuse(key, misplaced);
  table(key, [&](TableReader& all) {
    all.ignore_other_keys();
    for (const auto name : keys_in_file_order(all.table_)) {
      if (!all.table_[name].is_table()) refuse(key, misplaced);
      all.table(name, visit);
    }
  });
}

void TableReader::table_list(std::string_view key, const Visit& visit) {
  const auto* node = find(key);
  if (node == nullptr) return;
  if (!node->is_array_of_tables()) {
    refuse(key, fmt::format("must be a list of tables; start each with [[{}]]", path_of(key)));
    return;
  }
  if (node->as_array()->size() > kMostTables) {
    refuse(key, fmt::format("there can be at most {} of these; remove some", kMostTables));
    return;
  }
  for (const auto& item : *node->as_array()) enter(*item.as_table(), key, visit);
}

bool TableReader::refuse(std::string_view key, std::string_view problem) {
  if (!sound()) return false;
  const auto* node = table_.get(key);
  problems_.first = at_line(problems_.file, node != nullptr ? node->source() : table_.source(),
                            fmt::format("{}: {}", path_of(key), problem));
  return false;
}

const toml::node* TableReader::find(std::string_view key) {
  known_.emplace_back(key);
  return table_.get(key);
}

std::optional<std::string> TableReader::scalar(std::string_view key) {
  const auto* node = find(key);
  if (node == nullptr) return std::nullopt;
  if (const auto* text = node->as_string()) return text->get();
  if (const auto* whole = node->as_integer()) return std::to_string(whole->get());
  if (const auto* real = node->as_floating_point()) {
    // The shortest form of a small price has an exponent.
    auto text = fmt::format("{}", real->get());
    const auto fixed = fmt::format("{:f}", real->get());
    return contains(text, 'e') && std::strtod(fixed.c_str(), nullptr) == real->get() ? fixed : text;
  }
  if (const auto* clock = node->as_time()) {
    return fmt::format("{}:{:02}:{:02}", clock->get().hour, clock->get().minute,
                       clock->get().second);
  }
  if (const auto* date = node->as_date()) {
    return fmt::format("{:04}-{:02}-{:02}", date->get().year, date->get().month, date->get().day);
  }
  refuse(key, "must be one value, in double quotes");
  return std::nullopt;
}

std::string TableReader::path_of(std::string_view key) const {
  return fmt::format("{}{}{}", path_, path_.empty() || key.empty() ? "" : ".", one_line(key, 60));
}

void TableReader::enter(const toml::table& table, std::string_view key, const Visit& visit) {
  TableReader inner(table, path_of(key), std::string(key), problems_);
  visit(inner);
  inner.report_unknown_key();
}

void TableReader::report_unknown_key() {
  if (others_ignored_ || !problems_.unknown_key.empty()) return;
  for (const auto key : keys_in_file_order(table_)) {
    if (contains(known_, key)) continue;
    const auto shown = one_line(key, 60);
    const auto nearest = std::ranges::min_element(
        known_, {}, [&](const std::string& known) { return edit_distance(lower(shown), known); });
    problems_.unknown_key = at_line(
        problems_.file, table_.get(key)->source(),
        fmt::format(
            "unknown key '{}'{}{}", shown, path_.empty() ? "" : " in [" + path_ + "]",
            nearest == known_.end() ? "" : "; the nearest valid key is '" + *nearest + "'"));
    return;
  }
}

}  // namespace capacity
