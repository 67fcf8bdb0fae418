#include <cstring>
#include <istream>

#include "capacity/text.h"
#include "sacct/sacct_formats.h"
#include "sacct/sacct_layout.h"

namespace capacity::billing {
namespace {

constexpr std::size_t kLongestRecord = 4U << 20U;
constexpr std::size_t kBlock = 128U << 10U;
constexpr std::size_t kMostLinesInRecord = 1000;
constexpr std::size_t kMostTitleLines = 20;

// Turns lines into records. sacct escapes nothing, so a name can add columns and lines to its row.
class TextReader {
 public:
  TextReader(std::int64_t lines_skipped, const std::string& source, const SacctOptions& options,
             const SacctOutput& output)
      : source_(source),
        options_(options),
        problems_(output.problems),
        records_(source, options, output),
        number_(lines_skipped) {}

  Result<> add(std::string_view line) {
    ++number_;
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!layout_) return find_layout(line);
    Record record;
    if (const auto* fields = layout_->split_exactly(line);
        fields != nullptr && records_.read(*fields, record)) {
      if (!unfinished_.empty()) give_up_unfinished();
      records_.deliver(record, "line", number_);
      return {};
    }
    return add_irregular(line);
  }

  Result<> finish(bool ends_with_newline) {
    if (!layout_ && (options_.columns.empty() || lacks_dashes_)) return no_header();
    if (!layout_) return {};
    give_up_unfinished();
    if (!ends_with_newline && layout_->ends_with_used_column()) {
      warn(number_, "it has no newline at its end; check that the file was not cut short");
    }
    return {};
  }

 private:
  Result<> accept_layout() {
    records_.begin_dump();
    lacks_dashes_ = false;
    if (options_.from_eligible) layout_->take_eligible_for_submit();
    return layout_->check(options_.needs);
  }

  struct Unfinished {
    std::int64_t number = 0;
    std::string why;  // it cannot be read
  };

  Result<> no_header() const {
    if (titles_.empty()) return fail("it is empty");
    if (lacks_dashes_) {
      return fail(
          "its header is divided by spaces, and no line of dashes below it marks the columns; "
          "export again with sacct -P");
    }
    return fail(
        "it has no header that names JobID; if it was made with sacct -n, name its columns "
        "with --columns");
  }

  Result<> find_layout(std::string_view line) {
    if (line.find('\0') != std::string_view::npos) {
      return fail("it is not plain text; unpack it, or save it as UTF-8");
    }
    if (line.find('\r') != std::string_view::npos) {
      return fail("its lines end in a carriage return alone; convert it with tr '\\r' '\\n'");
    }
    if (trim(line).empty()) return {};
    layout_ = Layout::from_dashes(last_title_, line);
    if (layout_) titles_.pop_back();
    if (!layout_) layout_ = Layout::from_header(line, options_.delimiter);
    if (layout_ && !layout_->lacks_dashes()) {
      for (const auto title : titles_) warn(title, "it stands above the header and is left out");
      titles_.clear();
      last_title_.clear();
      return accept_layout();
    }
    lacks_dashes_ = lacks_dashes_ || layout_;
    layout_.reset();
    if (options_.columns.empty() || lacks_dashes_) {
      titles_.push_back(number_);
      last_title_ = line;
      return titles_.size() > kMostTitleLines + 1 ? no_header() : Result<>();
    }
    layout_.emplace(std::vector<std::string_view>(options_.columns.begin(), options_.columns.end()),
                    options_.delimiter.empty() ? "|" : options_.delimiter);
    layout_->allow_final_delimiter(line);
    --number_;
    return accept_layout().and_then([&] { return add(line); });
  }

  // The one valid reading of a record.
  Result<Record> resolve(std::string_view text) {
    const auto readings = layout_->readings(text);
    if (!readings) return tl::unexpected(readings.error());
    Result<Record> resolved = fail("it has a line break outside its free text");
    Fields taken;
    for (const auto& fields : *readings) {
      Record record;
      const auto read = records_.read(fields, record);
      // Any text can be a QOS, so it never decides between readings.
      taken[Column::kQos] = fields[Column::kQos];
      if (read && resolved && taken == fields && options_.needs.qos.empty()) {
        resolved->run.qos = {};
        continue;
      }
      if (read && resolved && !record.run.step) {
        return fail(
            "delimiters in its free text let it be read in two ways; export again with "
            "that column last, or without it");
      }
      if (read) taken = fields;
      if (read) resolved = std::move(record);
      if (!read && !resolved) resolved = tl::unexpected(read.error());
    }
    return resolved;
  }

  Result<> add_irregular(std::string_view line) {
    // Files joined with cat have a header each.
    if (auto header = Layout::from_header(line, options_.delimiter); header && header->check({})) {
      give_up_unfinished();
      layout_.reset();
      return find_layout(line);
    }
    const auto alone = resolve(line);
    if (alone || layout_->has_job_id(line, layout_->size()) ||
        unfinished_.size() >= kMostLinesInRecord || joined_.size() > kLongestRecord) {
      give_up_unfinished();
    }
    if (alone) {
      records_.deliver(*alone, "line", number_);
    } else if (!unfinished_.empty()) {
      continue_record(line, alone.error());
    } else if (!layout_->is_blank(line)) {
      begin_record(line, alone.error());
    }
    return {};
  }

  void begin_record(std::string_view line, const std::string& why) {
    if (!layout_->has_free_text()) return records_.reject("line", number_, why);
    if (layout_->has_free_text_at_an_end() && !layout_->has_job_id(line, 2) &&
        !layout_->readings(line)) {
      return warn(number_, "it is no record, and is taken as part of a name that spans lines");
    }
    unfinished_.push_back({number_, why});
    joined_ = line;
  }

  void continue_record(std::string_view line, const std::string& why) {
    joined_.append("\n").append(line);
    if (const auto whole = resolve(joined_)) {
      records_.deliver(*whole, "line", unfinished_.front().number);
      unfinished_.clear();
    } else if (!layout_->is_blank(line)) {
      unfinished_.push_back({number_, why});
    }
  }

  void give_up_unfinished() {
    for (const auto& line : unfinished_) records_.reject("line", line.number, line.why);
    unfinished_.clear();
    joined_.clear();
  }

  void warn(std::int64_t number, std::string_view what) {
    problems_.warn("lines that are no record",
                   fmt::format("{}, line {}: {}", source_, number, what));
  }

  const std::string& source_;
  const SacctOptions& options_;
  Problems& problems_;
  RecordReader records_;
  std::int64_t number_;
  std::optional<Layout> layout_;
  std::vector<std::int64_t> titles_;
  std::string last_title_;              // which a line of dashes would make the header
  bool lacks_dashes_ = false;           // such a header has been seen
  std::vector<Unfinished> unfinished_;  // lines that later ones may make into a record
  std::string joined_;
};

}  // namespace

Result<> read_sacct_text(std::istream& input, Skipped skipped, const std::string& source,
                         const SacctOptions& options, const SacctOutput& output) {
  TextReader reader(skipped.lines, source, options, output);
  std::string buffer(std::min(skipped.indent, kLongestRecord + 1), ' ');
  std::size_t kept = buffer.size();  // bytes of a line that the last block left unfinished
  while (input) {
    if (kept > kLongestRecord) {
      return fail("it has a line longer than the limit of {} bytes", kLongestRecord);
    }
    buffer.resize(std::max(buffer.size(), kept + kBlock));
    input.read(buffer.data() + kept, kBlock);
    std::string_view rest(buffer.data(), kept + static_cast<std::size_t>(input.gcount()));
    for (auto end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
      if (auto added = reader.add(rest.substr(0, end)); !added) return added;
      rest.remove_prefix(end + 1);
    }
    kept = rest.size();
    std::memmove(buffer.data(), rest.data(), kept);
  }
  if (kept > 0) {
    if (auto added = reader.add({buffer.data(), kept}); !added) return added;
  }
  return reader.finish(kept == 0);
}

}  // namespace capacity::billing
