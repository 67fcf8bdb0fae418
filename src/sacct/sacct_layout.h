#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sacct/fixed_widths.h"
#include "sacct/sacct_record.h"

namespace capacity::billing {

// The columns of sacct's text, and how a record divides into them.
class Layout {
 public:
  Layout(const std::vector<std::string_view>& names, std::string delimiter);
  // None unless the line names JobID or JobIDRaw. An empty `delimiter` is taken from the line.
  static std::optional<Layout> from_header(std::string_view line, std::string delimiter);

  // Fixed widths, from a header and the line of dashes below it. None if these are not such lines.
  static std::optional<Layout> from_dashes(std::string_view header, std::string_view dashes);
  // Such a header is of no use until its line of dashes has come.
  bool lacks_dashes() const { return delimiter_ == " " && !widths_; }

  // Refuses a layout that cannot be billed, or that lacks what the report needs.
  Result<> check(const Needs& needs) const;
  void take_eligible_for_submit();
  // With no header, only a record can show that sacct -p ended each line with a delimiter.
  void allow_final_delimiter(std::string_view record);

  // Null unless the record has a cell for each column. Fields point into `record`, or into this
  // layout until its next use.
  const Fields* split_exactly(std::string_view record);
  // Every way in which free text can account for the record's extra delimiters and newlines.
  Result<std::vector<Fields>> readings(std::string_view record);

  // Whether the line has a job id where one belongs, with at least `columns` columns in all.
  bool has_job_id(std::string_view line, std::size_t columns);
  bool is_blank(std::string_view line) const;
  std::size_t size() const { return columns_.size(); }
  bool has_free_text() const;
  bool has_free_text_at_an_end() const;
  bool ends_with_used_column() const { return widths_ || is_used(columns_.back()); }

 private:
  void split(std::string_view record);
  void split_quoted(std::string_view record);
  bool has(Column column) const;
  void note_cuts(Fields& fields) const;
  // `extra` is how many more cells than one each column takes.
  std::optional<Fields> assign(const std::vector<std::size_t>& extra) const;

  std::vector<Column> columns_;
  std::vector<std::pair<std::size_t, Column>> used_;
  std::string delimiter_;
  bool quoted_ = false;  // saved by a spreadsheet; sacct itself never quotes
  std::optional<FixedWidths> widths_;
  std::string cut_name_;  // of a column, which it leaves in doubt
  std::vector<std::string_view> cells_;
  std::vector<std::size_t> starts_;  // of the cells, in the record
  std::string unquoted_;
  Fields fields_;
};

}  // namespace capacity::billing
