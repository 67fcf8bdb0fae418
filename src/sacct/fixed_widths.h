#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace capacity::billing {

// The columns of sacct's output without -P, as its line of dashes marks them. It counts in bytes.
class FixedWidths {
 public:
  // None unless the line is runs of dashes, with spaces between them.
  static std::optional<FixedWidths> from_dashes(std::string_view line);

  // Gives cells with their padding, and fewer than size() if the record does not fit the columns.
  // Where a name can hold a newline, a short line `may_go_on`.
  void split(std::string_view record, bool may_go_on, std::vector<std::string_view>& cells) const;
  std::size_t size() const { return spans_.size(); }
  std::size_t width(std::size_t column) const { return spans_[column].to - spans_[column].from; }

 private:
  struct Span {
    std::size_t from = 0;
    std::size_t to = 0;
  };

  std::vector<Span> spans_;
  bool padded_ = false;  // as sacct prints it; an editor may strip the spaces from each line's end
};

}  // namespace capacity::billing
