#include "csv/table.h"

#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>
#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <optional>

#include "capacity/text.h"
#include "csv/records.h"

namespace capacity {
namespace {

constexpr std::int64_t kMostTitleLines = 20;
constexpr std::size_t kLongestHeader = 64U << 10U;
constexpr unsigned kCsvBlock = 256U << 10U;

Result<std::string_view> no_more_blocks() { return std::string_view(); }

// The names by which a header may call the columns.
class KnownNames {
 public:
  explicit KnownNames(CsvColumns columns) {
    for (std::size_t column = 0; column < columns.size(); ++column) {
      auto names = split(columns[column].other_names, '|');
      names.push_back(columns[column].name);
      for (const auto name : names) {
        (columns[column].role == CsvColumn::Role::kKey ? keys_ : others_)
            .emplace_back(plain_name(name), column);
      }
    }
  }

  std::optional<std::size_t> column_of(std::string_view cell) const {
    const auto key = find(keys_, cell);
    return key ? key : find(others_, cell);
  }

  // How many of the columns the record names, or 0 if no key is among them.
  std::size_t named_in(const CsvRecords& record) const {
    bool has_key = false;
    for (std::size_t i = 0; i < record.size() && !has_key; ++i)
      has_key = find(keys_, record[i]).has_value();
    if (!has_key) return 0;
    std::vector<std::size_t> named;
    for (std::size_t i = 0; i < record.size(); ++i) {
      const auto column = column_of(record[i]);
      if (column && !contains(named, *column)) named.push_back(*column);
    }
    return named.size();
  }

 private:
  using Names = std::vector<std::pair<std::string, std::size_t>>;

  static std::optional<std::size_t> find(const Names& names, std::string_view cell) {
    for (const auto& [name, column] : names) {
      // Every cell of the file comes here, and nearly all fail on their size or first letter.
      const bool near = cell.size() >= name.size() && (cell[0] | 0x20) == (name[0] | 0x20);
      if (near && plain_name(cell) == name) return column;
    }
    return std::nullopt;
  }

  Names keys_;
  Names others_;
};

std::size_t filled_cells(const CsvRecords& record) {
  std::size_t filled = 0;
  for (std::size_t i = 0; i < record.size(); ++i) filled += record[i].empty() ? 0 : 1;
  return filled;
}

// Without the empty cells at its end.
std::size_t width_of(const CsvRecords& record) {
  auto width = record.size();
  while (width > 0 && record[width - 1].empty()) --width;
  return width;
}

struct HeaderPlace {
  std::vector<std::string_view> titles;  // the lines above it
  std::string_view rest;                 // from the header on
  char separator = ',';
};

// Each line is tried afresh, since a title need not be valid CSV.
std::optional<HeaderPlace> find_header(std::string_view text, const KnownNames& names) {
  HeaderPlace place{.rest = text};
  while (std::ssize(place.titles) <= kMostTitleLines && !place.rest.empty()) {
    const auto start = place.rest.substr(0, kLongestHeader);
    std::pair<std::size_t, std::size_t> best;
    for (const char separator : {',', ';', '\t', '|'}) {
      CsvRecords record(start, no_more_blocks, separator, 1);
      const std::pair fit{record.next().value_or(false) ? names.named_in(record) : 0,
                          record.size()};
      if (fit > best) std::tie(best, place.separator) = std::pair(fit, separator);
    }
    if (best.first > 0) return place;
    const auto title = place.titles.emplace_back(start.substr(0, start.find_first_of("\r\n")));
    place.rest.remove_prefix(title.size());
    place.rest.remove_prefix(place.rest.starts_with("\r\n") ? 2 : place.rest.empty() ? 0 : 1);
  }
  return std::nullopt;
}

Result<> check_is_text(std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kOtherFormats{{
      {"\xFF\xFE", "UTF-16 text; save it as CSV in UTF-8"},
      {"\xFE\xFF", "UTF-16 text; save it as CSV in UTF-8"},
      {"PK\x03\x04", "a workbook or a zip file; save the sheet as CSV in UTF-8, or unpack it"},
      {"\xD0\xCF\x11\xE0", "a workbook; save the sheet as CSV in UTF-8"},
      {"PAR1\x15", "a Parquet file; export it as CSV"},
  }};
  for (const auto& [mark, format] : kOtherFormats) {
    if (start.starts_with(mark)) return fail("it is {}", format);
  }
  if (start.substr(0, 512).find('\0') == std::string_view::npos) return {};
  return fail("it is not plain text; unpack it, or save it as CSV in UTF-8");
}

// Makes rows of the records that follow a header.
class TableReader {
 public:
  TableReader(CsvColumns columns, const CsvVisitor& take, const CsvOptions& options)
      : names_(columns), take_(take), options_(options), row_{.columns = columns} {}

  Result<> read(std::string_view start, Blocks more) {
    if (auto text = check_is_text(start); !text) return text;
    const auto header = find_header(start, names_).value_or(HeaderPlace{.rest = start});
    row_.separator = header.separator;
    CsvRecords record(header.rest, std::move(more), header.separator,
                      std::ssize(header.titles) + 1);
    if (auto next = advance(record); !next) return tl::unexpected(next.error());
    if (auto taken = take_header(record); !taken) return taken;
    if (auto titles = check_titles(header); !titles) return titles;
    while (rows_ < options_.most_rows) {
      const auto next = advance(record);
      if (!next) return tl::unexpected(next.error());
      if (!*next) break;
      if (width_of(record) == 0) continue;
      // One name alone could be a value.
      const bool is_header = names_.named_in(record) >= (width_ == 1 ? 1 : 2);
      if (auto taken = is_header ? take_header(record) : take_row(record); !taken) return taken;
    }
    return {};
  }

  std::int64_t line() const { return row_.line; }

 private:
  Result<bool> advance(CsvRecords& record) {
    auto next = record.next();
    row_.line = record.line();
    return next;
  }

  // Sorting a sheet can move its header down among the rows.
  Result<> check_titles(const HeaderPlace& header) {
    for (std::size_t i = 0; i < header.titles.size(); ++i) {
      CsvRecords title(header.titles[i], no_more_blocks, header.separator, 1);
      if (!title.next() || title.size() < width_ || filled_cells(title) < 3) continue;
      row_.line = static_cast<std::int64_t>(i) + 1;
      return fail("it looks like a row, but the header is on line {}; put the header first",
                  header.titles.size() + 1);
    }
    return {};
  }

  Result<> take_header(const CsvRecords& record) {
    const auto columns = row_.columns;
    row_.cells.assign(columns.size(), "");
    row_.present.assign(columns.size(), false);
    row_.other_columns.clear();
    places_.assign(columns.size(), std::string::npos);
    std::vector<std::string> spelled;
    spelled.reserve(record.size());
    for (std::size_t i = 0; i < record.size(); ++i) spelled.push_back(plain_name(record[i]));
    for (std::size_t i = 0; i < record.size(); ++i) {
      auto column = names_.column_of(record[i]);
      if (column) {
        const auto own = plain_name(columns[*column].name);
        if (own != spelled[i] && contains(spelled, own)) column.reset();
      }
      if (column && row_.has(*column)) {
        return fail("the header must name the column {} once, and has both '{}' and '{}'",
                    columns[*column].name, one_line(record[places_[*column]], 40),
                    one_line(record[i], 40));
      }
      if (column) {
        row_.present[*column] = true;
        places_[*column] = i;
      } else if (!record[i].empty()) {
        row_.other_columns.emplace_back(record[i]);
      }
    }
    fewest_cells_ = 0;
    for (std::size_t column = 0; column < columns.size(); ++column) {
      if (columns[column].role == CsvColumn::Role::kOptional) continue;
      if (!row_.has(column))
        return fail("the header must name the column {} once", columns[column].name);
      fewest_cells_ = std::max(fewest_cells_, places_[column] + 1);
    }
    most_cells_ = record.size();
    width_ = width_of(record);
    return options_.check_header ? options_.check_header(row_) : Result<>();
  }

  Result<> take_row(const CsvRecords& record) {
    if (width_of(record) > most_cells_ || record.size() < fewest_cells_) {
      return fail("it has {}, and the header {}; correct or remove it",
                  counted(static_cast<std::int64_t>(record.size()), "column"), most_cells_);
    }
    for (std::size_t column = 0; column < places_.size(); ++column)
      row_.cells[column] = places_[column] < record.size() ? record[places_[column]] : "";
    row_.complete = record.size() >= width_;
    ++rows_;
    return take_(row_);
  }

  KnownNames names_;
  const CsvVisitor& take_;
  const CsvOptions& options_;
  CsvRow row_;
  std::vector<std::size_t> places_;  // of the columns, in a record
  std::size_t fewest_cells_ = 0;
  std::size_t most_cells_ = 0;
  std::size_t width_ = 0;  // of the header, up to its last name
  std::size_t rows_ = 0;
};

Result<> read_table(const std::string& name, std::string_view start, Blocks more,
                    TableReader reader) {
  const auto read = reader.read(start, std::move(more));
  if (read) return {};
  if (reader.line() == 0) return fail("{}: {}", name, read.error());
  return fail("{}, line {}: {}", name, reader.line(), read.error());
}

}  // namespace

std::string plain_name(std::string_view name) {
  auto plain = lower(name);
  std::erase_if(plain, [](char c) { return contains(std::string_view(" \t\r\n_-"), c); });
  // Text that was pasted from a web page has spaces that do not break.
  for (auto at = plain.find("\xC2\xA0"); at != std::string::npos; at = plain.find("\xC2\xA0", at))
    plain.erase(at, 2);
  return plain;
}

bool has_csv_header(std::string_view text, CsvColumns columns) {
  return find_header(text, KnownNames(columns)).has_value();
}

Result<> read_csv(const InputFile& file, CsvColumns columns, const CsvVisitor& take,
                  const CsvOptions& options) {
  return read_table(file.name, file.text, no_more_blocks, {columns, take, options});
}

Result<> read_csv_file(const std::filesystem::path& path, CsvColumns columns,
                       const CsvVisitor& take, const CsvOptions& options) {
  const auto name = path == "-" ? "standard input" : path.string();
  const int fd = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return fail("cannot read {}: {}", name, std::strerror(errno));
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzdopen(fd, "rb"), gzclose);
  std::string buffer(kCsvBlock, '\0');
  const auto more = [&]() -> Result<std::string_view> {
    const int size = gzread(file.get(), buffer.data(), kCsvBlock);
    int error = Z_OK;
    gzerror(file.get(), &error);
    if (error == Z_ERRNO) return fail("{}", std::strerror(errno));
    if (size < 0 || error != Z_OK)
      return fail("its gzip data is damaged or cut short; download or export it again");
    return std::string_view(buffer.data(), static_cast<std::size_t>(size));
  };
  const auto start = more();
  if (!start) return fail("cannot read {}: {}", name, start.error());
  return read_table(name, *start, more, {columns, take, options});
}

}  // namespace capacity
