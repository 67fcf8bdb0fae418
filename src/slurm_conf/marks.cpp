#include "slurm_conf/marks.h"

#include "capacity/text.h"
#include "slurm_conf/conf_tree.h"

namespace capacity {
namespace {

constexpr std::string_view kEditMark = "# scapacity setup changed ";
constexpr std::string_view kBlockBegins = "# scapacity setup writes the lines from here";
constexpr std::string_view kWithTheFile = ", and made this file";
constexpr std::string_view kBlockEnds = "# scapacity setup writes the lines up to here";
constexpr std::string_view kAddedMark = "  # added by scapacity setup";

std::string_view line_end_of(std::string_view text) {
  return text.find("\r\n") == std::string_view::npos ? "\n" : "\r\n";
}

// What a value should be without our edit, if an admin has changed it since.
std::string value_without_edit(const std::string& now, std::string_view was,
                               std::string_view made) {
  if (now == made) return std::string(was);
  // A list of nodes cannot be taken apart at its commas.
  if (lower(was) == "all") return now;
  const auto before = split(was, ',');
  const auto after = split(made, ',');
  std::vector<std::string> items;
  bool had_ours = false;
  for (const auto item : split(now, ',')) {
    const bool ours = contains(after, item) && !contains(before, item);
    if (!ours) items.emplace_back(item);
    had_ours = had_ours || ours;
  }
  for (const auto item : before) {
    if (had_ours && !contains(after, item) && !contains(items, item)) items.emplace_back(item);
  }
  return join(items, ",");
}

// The mark is followed by: KEY from "WAS" to "MADE".
void take_back_edit(std::string_view mark, std::string& line, Unmarked& found) {
  const auto parts = split(mark.substr(kEditMark.size()), '"');
  if (parts.size() < 4) return;
  const auto key = parts[0].substr(0, parts[0].find(' '));
  const auto fields = fields_of(line);
  const auto* field = field_named(fields, key);
  if (field == nullptr) return;
  line = with_value(line, *field, value_without_edit(field->value, parts[1], parts[3]));
  found.keys.insert(lower(key));
}

}  // namespace

void edit_fields(std::string& line, std::vector<std::pair<FieldAt, std::string>> edits) {
  // From the last, so that the others stay where they were found.
  std::ranges::sort(edits, std::greater{}, [](const auto& edit) { return edit.first.begin; });
  std::string marks;
  for (const auto& [field, value] : edits) {
    marks.insert(0, fmt::format("{}{} from \"{}\" to \"{}\".{}", kEditMark, field.key, field.value,
                                value, line_end_of(line)));
    line = with_value(line, field, value.empty() ? "\"\"" : value);
  }
  line.insert(0, marks);
}

void add_block(Lines& lines, const std::string& text, BlockPlace place) {
  if (text.empty()) return;
  const auto at =
      lines.end() - static_cast<std::ptrdiff_t>(std::min(place.lines_after, lines.size()));
  const auto before = joined({lines.begin(), at});
  lines.insert(at,
               fmt::format("{}{}{}.\n{}{}.\n", before.empty() || before.ends_with('\n') ? "" : "\n",
                           kBlockBegins, place.new_file ? kWithTheFile : "", text, kBlockEnds));
}

Unmarked take_back_edits(Lines& lines) {
  Unmarked found;
  Lines kept;
  Lines marks;
  for (auto line = lines.begin(); line != lines.end(); ++line) {
    const auto end = !line->starts_with(kBlockBegins)
                         ? lines.end()
                         : std::find_if(line, lines.end(), [](const std::string& later) {
                             return later.starts_with(kBlockEnds);
                           });
    if (end != lines.end()) {
      found.place = {.new_file = line->find(kWithTheFile) != std::string::npos};
      found.block.insert(found.block.end(), line + 1, end);
      line = end;
    } else if (line->starts_with(kEditMark)) {
      marks.push_back(*line);
    } else if (!line->starts_with(kBlockBegins) && !line->starts_with(kBlockEnds)) {
      if (!fields_of(*line).empty()) {
        for (const auto& mark : std::exchange(marks, {})) take_back_edit(mark, *line, found);
      }
      kept.push_back(*line);
      if (!found.block.empty()) ++found.place.lines_after;
    }
  }
  lines = std::move(kept);
  return found;
}

std::string with_slurm_key(const std::string& toml, const std::string& key,
                           const std::string& value) {
  const auto end = line_end_of(toml);
  const auto line = fmt::format("{} = '{}'{}{}", key, value, kAddedMark, end);
  auto lines = logical_lines(toml);
  if (!lines.empty() && !lines.back().ends_with('\n')) lines.back() += end;
  const auto header = std::ranges::find_if(
      lines, [](const std::string& text) { return trim(text).starts_with("[slurm]"); });
  if (header == lines.end())
    return fmt::format("{}[slurm]{}{}{}", joined(lines), kAddedMark, end, line);
  *header += line;
  return joined(lines);
}

std::string without_added_keys(const std::string& toml) {
  Lines kept;
  std::string header;  // ours, which stays only if an admin has put keys under it
  for (const auto& line : logical_lines(toml)) {
    const auto text = trim(line);
    if (text.starts_with('[')) header.clear();
    if (text.ends_with(kAddedMark)) {
      if (text.starts_with('[')) header = fmt::format("[slurm]{}", line_end_of(line));
      continue;
    }
    const bool is_key = !text.empty() && !text.starts_with('#');
    kept.push_back((is_key ? std::exchange(header, "") : "") + line);
  }
  return joined(kept);
}

std::string joined(const Lines& lines) { return join(lines, ""); }

}  // namespace capacity
