#include "csv/records.h"

#include <csv.h>
#include <algorithm>

#include "capacity/text.h"

namespace capacity {
namespace {

// Without CSV_STRICT, one stray quote would join cells and rows in silence.
constexpr unsigned char kLenientCsv = CSV_STRICT_FINI | CSV_REPALL_NL;
constexpr unsigned char kStrictCsv = kLenientCsv | CSV_STRICT;

void free_parser(csv_parser* parser) {
  csv_free(parser);
  delete parser;
}

}  // namespace

CsvRecords::CsvRecords(std::string_view start, Blocks more, char separator, std::int64_t line)
    : parser_(new csv_parser{}, free_parser),
      more_(std::move(more)),
      block_(start),
      line_(line),
      first_line_(line) {
  csv_init(parser_.get(), kStrictCsv);
  csv_set_delim(parser_.get(), static_cast<unsigned char>(separator));
  csv_set_blk_size(parser_.get(), 4096);
}

std::string_view CsvRecords::operator[](std::size_t cell) const {
  const auto from = cell == 0 ? 0 : ends_[cell - 1];
  const std::string_view text(cells_.data() + from, ends_[cell] - from);
  return text.empty() || (text.front() > ' ' && text.back() > ' ') ? text : trim(text);
}

void CsvRecords::add_cell(void* bytes, std::size_t size, void* self) noexcept {
  auto& records = *static_cast<CsvRecords*>(self);
  if (size > 0) records.cells_.append(static_cast<const char*>(bytes), size);
  records.ends_.push_back(records.cells_.size());
}

void CsvRecords::end_record(int /*terminator*/, void* self) noexcept {
  static_cast<CsvRecords*>(self)->ended_ = true;
}

// Up to and with the next CR or LF, so that the parser never runs on into a second record.
std::string_view CsvRecords::take_line() {
  to_newline_ = std::min(block_.find('\n', to_newline_), block_.size());
  const auto end = std::min(block_.substr(0, to_newline_).find('\r'), to_newline_);
  const auto line = block_.substr(0, end + 1);
  block_.remove_prefix(line.size());
  to_newline_ -= std::min(to_newline_, line.size());
  if (line.back() == '\r' || (line.back() == '\n' && !(after_return_ && line.size() == 1))) ++line_;
  after_return_ = line.back() == '\r';
  return line;
}

Result<> CsvRecords::parse(std::string_view bytes) {
  const auto feed = [&](std::string_view part, unsigned char options) {
    csv_set_opts(parser_.get(), options);
    return csv_parse(parser_.get(), part.data(), part.size(), add_cell, end_record, this);
  };
  if (bytes.find('\0') != std::string_view::npos) {
    return fail("it holds a zero byte, so the file is damaged; save or export it again");
  }
  while (bytes.remove_prefix(feed(bytes, kStrictCsv)), !bytes.empty()) {
    // A quote means nothing in a cell that did not begin with one.
    if (parser_->quoted != 0 || feed(bytes.substr(0, 1), kLenientCsv) == 0) {
      return fail(
          "a cell in quotes goes on after its closing quote; close each cell's quotes, and write "
          "a quote inside them twice");
    }
    bytes.remove_prefix(1);
  }
  return {};
}

Result<bool> CsvRecords::next() {
  cells_.clear();
  ends_.clear();
  ended_ = false;
  first_line_ = line_;
  for (std::size_t size = 0; !ended_;) {
    if (block_.empty()) {
      const auto block = more_();
      if (!block) return tl::unexpected(block.error());
      block_ = *block;
    }
    if (block_.empty()) {
      if (csv_fini(parser_.get(), add_cell, end_record, this) == 0) return ended_;
      return fail("a quote is never closed; close it, or check that the file was not cut short");
    }
    auto line = take_line();
    // Each of the files that cat has joined can begin with a byte order mark.
    if (size == 0 && line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    size += line.size();
    if (size > kLongestCsvRecord) {
      return fail("it is longer than the limit of {} bytes; look for a quote that is never closed",
                  kLongestCsvRecord);
    }
    if (auto parsed = parse(line); !parsed) return tl::unexpected(parsed.error());
  }
  return true;
}

}  // namespace capacity
