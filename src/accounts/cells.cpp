#include "accounts/cells.h"

#include <array>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <cmath>

#include "accounts/accounts.h"
#include "capacity/text.h"

namespace capacity::billing {
namespace {

constexpr std::size_t kLongestCell = 1000;
constexpr double kOnePercent = kWholeSplit / 100.0;

constexpr std::array<std::string_view, 7> kFormulaErrors{"#N/A",  "#REF!",  "#VALUE!", "#NAME?",
                                                         "#NUM!", "#NULL!", "#DIV/0!"};

// Spaces that do not break, and marks of no width, come along when text is pasted.
Result<std::string> visible_text(std::string_view cell) {
  namespace utf = boost::locale::utf;
  std::string text;
  for (const auto* at = cell.begin(); at != cell.end();) {
    const auto* const from = at;
    const auto c = utf::utf_traits<char>::decode(at, cell.end());
    if (c == utf::illegal || c == utf::incomplete)
      return fail("is not UTF-8 text; save the file as CSV in UTF-8");
    const bool is_space = c <= ' ' || (c >= 0x7F && c <= 0xA0) || c == 0x202F || c == 0x3000;
    const bool has_no_width = c == 0x200B || c == 0x200E || c == 0x200F || c == 0xFEFF;
    if (is_space && !text.ends_with(' ')) text += ' ';
    if (!is_space && !has_no_width) text.append(from, at);
  }
  return std::string(trim(text));
}

// ="0042" and '0042 are how people keep a spreadsheet from dropping the zeros.
std::string_view without_text_mark(std::string_view text) {
  if (text.size() >= 3 && text.starts_with("=\"") && text.find('"', 2) == text.size() - 1)
    return trim(text.substr(2, text.size() - 3));
  const bool marked = text.starts_with('\'') && text.find_first_of("0123456789=+-@") == 1;
  return text.substr(marked ? 1 : 0);
}

// "1.2E+11", but not "12E4", which is a code like any other.
bool is_rounded_number(std::string_view text) {
  const auto digits = text.find_first_not_of("0123456789.,");
  return digits != 0 && digits != std::string_view::npos && lower(text.substr(digits, 2)) == "e+" &&
         parse_count(text.substr(digits + 2));
}

}  // namespace

Result<std::string> read_text(std::string_view column, std::string_view cell) {
  if (cell.size() > kLongestCell)
    return fail("{} is longer than the limit of {} bytes", column, kLongestCell);
  const auto visible = visible_text(cell);
  if (!visible) return fail("{} {}", column, visible.error());
  const auto text = without_text_mark(*visible);
  if (contains(kFormulaErrors, text))
    return fail("{} is {}, from a formula that failed; correct it, or empty the cell", column,
                text);
  constexpr std::array<std::string_view, 3> kNoValue{"-", "n/a", "null"};
  return std::string(contains(kNoValue, lower(text)) ? "" : text);
}

Result<std::string> read_code(std::string_view column, std::string_view cell) {
  if (cell.find_first_of("\r\n") != std::string_view::npos)
    return fail("{} has several lines; give each a row of its own", column);
  auto text = read_text(column, cell);
  if (!text || !is_rounded_number(*text)) return text;
  return fail(
      "{} is '{}', a number that a spreadsheet has rounded; format the column as text, and type "
      "it again",
      column, one_line(*text, 40));
}

Result<std::string> read_slurm_name(std::string_view column, std::string_view cell) {
  const auto name = read_code(column, cell);
  if (!name) return tl::unexpected(name.error());
  if (name->find_first_of(",;|") == std::string::npos && cell.find('\t') == std::string_view::npos)
    return lower(*name);
  return fail(
      "{} is '{}', which is not one name; give each a row, and divide cells as the header does",
      column, one_line(*name, 40));
}

Result<std::int64_t> read_share(std::string_view text) {
  std::string digits(trim(text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0))));
  // No percentage has thousands, so a comma is a decimal mark.
  std::ranges::replace(digits, ',', '.');
  double percent = -1;
  const auto* const last = digits.data() + digits.size();
  if (std::from_chars(digits.data(), last, percent).ptr == last && percent >= 0 && percent <= 100)
    return std::llround(percent * kOnePercent);
  return fail("percent is '{}'; write a number from 0 to 100, like 70 or 33.33",
              one_line(text, 40));
}

std::string format_share(std::int64_t share) {
  auto text = fmt::format("{:.6f}", static_cast<double>(share) / kOnePercent);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

}  // namespace capacity::billing
