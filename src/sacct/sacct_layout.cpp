#include "sacct/sacct_layout.h"

#include <algorithm>
#include <cctype>
#include <functional>

#include "capacity/text.h"

namespace capacity::billing {
namespace {

constexpr std::size_t kMostReadings = 2000;

// What users and admins type, which sacct prints as it is.
constexpr std::array<std::string_view, 14> kFreeTextColumns{
    "jobname",    "comment",     "admincomment", "systemcomment", "workdir",
    "submitline", "constraints", "container",    "extra",         "stdin",
    "stdout",     "stderr",      "wckey",        "reservation"};

std::string bare_name(std::string_view text) {
  auto name = lower(text.substr(0, text.find('%')));  // as in sacct -o JobID%20
  std::erase_if(name, [](unsigned char c) { return std::isalnum(c) == 0; });
  return name;
}

Column column_named(std::string_view text) {
  const auto name = bare_name(text);
  for (std::size_t i = 0; i < kColumnNames.size(); ++i) {
    if (lower(kColumnNames.at(i)) == name) return static_cast<Column>(i);
  }
  if (name == "eligible") return Column::kEligible;
  return contains(kFreeTextColumns, name) ? Column::kFreeText : Column::kUnused;
}

// sacct cuts a column's name to its width with no mark, as in "TimelimitR". None if what is left
// may or may not be a column that we use.
std::optional<std::string_view> whole_name(std::string_view cut) {
  constexpr std::size_t kEnough = 6;  // "AllocT" is not AllocCPUS
  if (column_named(cut) != Column::kUnused) return cut;
  std::vector<std::string_view> names;
  std::ranges::copy_if(kColumnNames, std::back_inserter(names),
                       [&](std::string_view name) { return lower(name).starts_with(lower(cut)); });
  if (names.empty()) return cut;
  return names.size() == 1 && cut.size() >= kEnough ? std::optional(names[0]) : std::nullopt;
}

// Of a value that fills its column. sacct marks a name that it cuts, and not a time.
bool is_cut_to_fit(Column column, std::string_view value) {
  constexpr std::size_t kWholeTime = std::string_view("2027-01-31T09:00:00").size();
  switch (column) {
    case Column::kSubmit:
    case Column::kStart:
    case Column::kEnd:
      return value.size() < kWholeTime && std::isdigit(static_cast<unsigned char>(value[0])) != 0 &&
             !(value.size() == 10 && parse_count(value));
    case Column::kCluster:
    case Column::kAccount:
    case Column::kUser:
    case Column::kPartition:
    case Column::kQos:
    case Column::kReqTres: return value.ends_with('+');
    default: return false;  // the reader of its values can tell
  }
}

// Whatever stands between the header's first two names.
std::string delimiter_of(std::string_view header) {
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  for (const auto* at = header.begin(); at != header.end();) {
    const auto* from =
        std::find_if_not(std::find_if(at, header.end(), in_name), header.end(), in_name);
    at = std::find_if(from, header.end(), in_name);
    std::string between(from, at);
    std::erase_if(between, [](char c) { return c == ' ' || c == '"'; });
    if (!between.empty()) return between;
  }
  return " ";
}

std::string_view without_padding(std::string_view cell) {
  return cell.empty() || (cell.front() > ' ' && cell.back() > ' ') ? cell : trim(cell);
}

}  // namespace

Layout::Layout(const std::vector<std::string_view>& names, std::string delimiter)
    : delimiter_(std::move(delimiter)),
      quoted_(delimiter_ == "," || delimiter_ == ";" || delimiter_ == "\t") {
  for (const auto name : names) {
    const auto column = column_named(name);
    columns_.push_back(is_used(column) && has(column) ? Column::kUnused : column);
    if (is_used(columns_.back())) used_.emplace_back(columns_.size() - 1, column);
  }
}

std::optional<Layout> Layout::from_header(std::string_view line, std::string delimiter) {
  if (delimiter.empty()) delimiter = delimiter_of(line);
  Layout splitter({}, delimiter);
  splitter.quoted_ = splitter.quoted_ || line.starts_with('"');
  splitter.split(line);
  Layout layout(splitter.cells_, std::move(delimiter));
  layout.quoted_ = splitter.quoted_;
  if (!layout.has(Column::kJobId) && !layout.has(Column::kJobIdRaw)) return std::nullopt;
  // A job can be named JobID, but a header holds no job id.
  if (std::ranges::any_of(splitter.cells_, is_job_id)) return std::nullopt;
  return layout;
}

std::optional<Layout> Layout::from_dashes(std::string_view header, std::string_view dashes) {
  const auto widths = FixedWidths::from_dashes(dashes);
  if (!widths) return std::nullopt;
  if (header.starts_with("\xEF\xBB\xBF")) header.remove_prefix(3);
  std::vector<std::string_view> names;
  widths->split(header, false, names);
  if (names.size() != widths->size()) return std::nullopt;
  std::string_view in_doubt;
  for (std::size_t i = 0; i < names.size(); ++i) {
    names[i] = trim(names[i]);
    const auto whole = names[i].size() == widths->width(i) ? whole_name(names[i]) : names[i];
    if (!whole) in_doubt = names[i];
    names[i] = whole.value_or("");
  }
  Layout layout(names, " ");
  layout.widths_ = widths;
  layout.cut_name_ = in_doubt;
  if (!layout.has(Column::kJobId) && !layout.has(Column::kJobIdRaw)) return std::nullopt;
  return layout;
}

void Layout::take_eligible_for_submit() {
  const auto eligible = std::ranges::find(columns_, Column::kEligible);
  if (eligible == columns_.end()) return;
  std::ranges::replace(columns_, Column::kSubmit, Column::kUnused);
  *eligible = Column::kSubmit;
  std::erase_if(used_, [](const auto& entry) { return entry.second == Column::kSubmit; });
  used_.emplace_back(eligible - columns_.begin(), Column::kSubmit);
}

bool Layout::has(Column column) const { return contains(columns_, column); }

Result<> Layout::check(const Needs& needs) const {
  if (!cut_name_.empty()) {
    return fail("the name of its column '{}' was cut short; export again with sacct -P", cut_name_);
  }
  const auto missing = [](std::string_view column, std::string_view why) {
    return fail("it has no column {}, which {} needs; add it to sacct's -o", column, why);
  };
  if (!has(Column::kJobId) && !has(Column::kJobIdRaw)) return missing("JobID", "every bill");
  if (!has(Column::kAllocTres)) return missing("AllocTRES", "every bill");
  const bool has_elapsed = has(Column::kElapsedRaw) || has(Column::kElapsed);
  if (!has_elapsed && !(has(Column::kStart) && has(Column::kEnd))) {
    return missing("ElapsedRaw", "a bill with no Start or no End");
  }
  if (!needs.dates.empty() && !has(Column::kStart) && !has(Column::kEnd)) {
    return missing("Start", needs.dates);
  }
  if (!needs.account.empty() && !has(Column::kAccount)) {
    auto error = missing("Account", needs.account);
    if (needs.account != kBillByAccount) return error;
    return fail("{}. --by job works without it, and so does --by user{}", error.value(),
                has(Column::kUser) ? "" : " with a column User");
  }
  if (!needs.qos.empty() && !has(Column::kQos)) return missing("QOS", needs.qos);
  if (!needs.cluster.empty() && !has(Column::kCluster)) return missing("Cluster", needs.cluster);
  if (!needs.user.empty() && !has(Column::kUser)) return missing("User", needs.user);
  if (!needs.partition.empty() && !has(Column::kPartition)) {
    return missing("Partition", needs.partition);
  }
  return {};
}

void Layout::allow_final_delimiter(std::string_view record) {
  split(record);
  if (cells_.size() == columns_.size() + 1 && trim(cells_.back()).empty()) {
    columns_.push_back(Column::kUnused);
  }
}

void Layout::split(std::string_view record) {
  cells_.clear();
  if (widths_) return widths_->split(record, has_free_text(), cells_);
  if (quoted_ && record.find('"') != std::string_view::npos) return split_quoted(record);
  const auto width = delimiter_.size();
  std::size_t from = 0;
  each_position(record, delimiter_[0], [&](std::size_t at) {
    if (width > 1 && (at < from || !record.substr(at).starts_with(delimiter_))) return;
    cells_.emplace_back(record.data() + from, at - from);
    from = at + width;
  });
  cells_.push_back(record.substr(from));
}

void Layout::split_quoted(std::string_view record) {
  unquoted_.clear();
  unquoted_.reserve(record.size());  // so that no cell moves
  std::size_t cell = 0;
  bool inside = false;
  for (std::size_t at = 0; at <= record.size(); ++at) {
    const auto rest = record.substr(at);
    if (rest.empty() || (!inside && rest.starts_with(delimiter_))) {
      cells_.push_back(std::string_view(unquoted_).substr(cell));
      cell = unquoted_.size();
      at += delimiter_.size() - 1;
    } else if (inside && rest.starts_with("\"\"")) {
      unquoted_ += record[at++];
    } else if (rest[0] == '"' &&
               (inside || trim(std::string_view(unquoted_).substr(cell)).empty())) {
      inside = !inside;
    } else {
      unquoted_ += rest[0];
    }
  }
}

void Layout::note_cuts(Fields& fields) const {
  if (!widths_) return;
  fields.cut.reset();
  for (const auto& [at, column] : used_) {
    auto& value = fields[column];
    if (value.size() < widths_->width(at) || !is_cut_to_fit(column, value)) continue;
    // The request only explains a charge.
    if (column == Column::kReqTres) {
      value = {};
    } else {
      fields.cut = column;
    }
  }
}

const Fields* Layout::split_exactly(std::string_view record) {
  if (delimiter_.size() > 1 || quoted_ || widths_) {
    split(record);
    if (cells_.size() != columns_.size()) return nullptr;
    for (const auto& [at, column] : used_) fields_[column] = without_padding(cells_[at]);
    note_cuts(fields_);
    return &fields_;
  }
  // Nearly every row of every file comes this way, and only the used cells are made.
  if (starts_.size() < record.size() + 2) starts_.resize(record.size() + 2);
  auto* const starts = starts_.data();
  auto* last = starts;
  each_position(record, delimiter_[0], [&](std::size_t at) { *++last = at + 1; });
  *++last = record.size() + 1;
  if (last != starts + columns_.size()) return nullptr;
  for (const auto& [at, column] : used_) {
    fields_[column] =
        without_padding({record.data() + starts[at], starts[at + 1] - starts[at] - 1});
  }
  return &fields_;
}

std::optional<Fields> Layout::assign(const std::vector<std::size_t>& extra) const {
  Fields fields;
  // Between two used columns, it does not matter which free text holds a newline.
  bool free_text_near = false;
  bool newline_near = false;
  for (std::size_t i = 0, cell = 0; i < columns_.size(); cell += 1 + extra[i++]) {
    const bool has_newline = cells_[cell].find('\n') != std::string_view::npos;
    if (is_used(columns_[i])) {
      if (has_newline || (newline_near && !free_text_near)) return std::nullopt;
      fields[columns_[i]] = without_padding(cells_[cell]);
      free_text_near = newline_near = false;
    } else {
      free_text_near = free_text_near || columns_[i] == Column::kFreeText;
      newline_near = newline_near || has_newline;
    }
  }
  note_cuts(fields);
  return newline_near && !free_text_near ? std::nullopt : std::optional(fields);
}

Result<std::vector<Fields>> Layout::readings(std::string_view record) {
  split(record);
  // The first free text between each two used columns stands for all of them.
  std::vector<std::size_t> elastic;
  for (std::size_t i = 0, after_used = 0; i < columns_.size(); ++i) {
    if (is_used(columns_[i])) after_used = i;
    if (columns_[i] == Column::kFreeText && (elastic.empty() || elastic.back() < after_used)) {
      elastic.push_back(i);
    }
  }
  if (widths_ && cells_.size() < columns_.size()) {
    return fail("it does not fit the columns that the dashes mark; export again with sacct -P");
  }
  const bool too_many = cells_.size() > columns_.size();
  if (too_many && delimiter_ == ",") {
    return fail(
        "TRES and node lists hold commas, so they cannot divide columns; export again with "
        "sacct -P");
  }
  if (cells_.size() < columns_.size() || (too_many && elastic.empty())) {
    return fail("it has {} where {} are expected", counted(std::ssize(cells_), "column"),
                columns_.size());
  }

  std::vector<Fields> found;
  std::vector<std::size_t> extra(columns_.size());
  std::size_t tried = 0;
  const std::function<void(std::size_t, std::size_t)> share = [&](std::size_t i, std::size_t left) {
    if (i + 1 < elastic.size()) {
      for (std::size_t taken = 0; taken <= left && tried <= kMostReadings; ++taken) {
        extra[elastic[i]] = taken;
        share(i + 1, left - taken);
      }
      return;
    }
    ++tried;
    if (!elastic.empty()) extra[elastic[i]] = left;
    const auto fields = assign(extra);
    if (fields && !contains(found, *fields)) found.push_back(*fields);
  };
  share(0, cells_.size() - columns_.size());
  if (tried > kMostReadings) {
    return fail("its free text holds too many delimiters; export again without that column");
  }
  return found;
}

bool Layout::has_job_id(std::string_view line, std::size_t columns) {
  split(line);
  const auto at = static_cast<std::size_t>(
      std::ranges::find(columns_, has(Column::kJobId) ? Column::kJobId : Column::kJobIdRaw) -
      columns_.begin());
  return cells_.size() >= columns && at < cells_.size() && is_job_id(trim(cells_[at]));
}

bool Layout::is_blank(std::string_view line) const {
  return line.find_first_not_of(delimiter_ + " \t\r\"") == std::string_view::npos;
}

bool Layout::has_free_text() const { return has(Column::kFreeText); }

bool Layout::has_free_text_at_an_end() const {
  return columns_.front() == Column::kFreeText || columns_.back() == Column::kFreeText;
}

}  // namespace capacity::billing
