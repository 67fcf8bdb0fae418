#include "sbill/html_parts.h"

#include <algorithm>
#include <ostream>

#include "base/html.h"

namespace capacity::billing {

std::string with_separators(std::string number) {
  constexpr const char* kDigits = "0123456789";
  const auto first = number.find_first_of(kDigits);
  if (first == std::string::npos) return number;
  for (auto at = std::min(number.find_first_not_of(kDigits, first), number.size()); at > first + 3;)
    number.insert(at -= 3, ",");
  return number;
}

void write_html_table(std::ostream& out, const Sheet& sheet, std::size_t totals) {
  const auto write_row = [&](const std::vector<std::string>& cells, std::string_view tag,
                             bool is_total) {
    const auto labels_end = cells.begin() + static_cast<std::ptrdiff_t>(sheet.labels);
    is_total = is_total || std::find(cells.begin(), labels_end, "Total") != labels_end;
    out << (is_total ? "<tr class=total>" : "<tr>");
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const bool is_label = i < sheet.labels;
      out << fmt::format("<{0}{1}>{2}</{0}>", tag, is_label ? "" : " class=n",
                         escape_html(is_label ? cells[i] : with_separators(cells[i])));
    }
    out << "</tr>\n";
  };
  out << "<div class=sheet><table>\n";
  if (!sheet.header.empty()) {
    out << "<thead>";
    write_row(sheet.header, "th", false);
    out << "</thead>\n";
  }
  for (std::size_t i = 0; i < sheet.rows.size(); ++i)
    write_row(sheet.rows[i], "td", i + totals >= sheet.rows.size());
  out << "</table></div>\n";
}

}  // namespace capacity::billing
