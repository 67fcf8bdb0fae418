#include "sandbox/cluster/config_edit.h"

#include <toml++/toml.h>
#include <sstream>

#include "capacity/text.h"

namespace capacity::sandbox {
namespace {

std::string toml_text(const Settings::Value& value) {
  toml::array holder;
  std::visit(
      [&]<class T>(const T& item) {
        if constexpr (std::is_same_v<T, std::vector<std::string>>) {
          toml::array list;
          list.insert(list.end(), item.begin(), item.end());
          holder.push_back(std::move(list));
        } else {
          holder.push_back(item);
        }
      },
      value);
  std::ostringstream text;
  text << toml::toml_formatter(holder[0], toml::format_flags::none);
  return text.str();
}

const toml::table* table_at(const toml::table& document, const std::vector<std::string>& path) {
  const auto* table = &document;
  for (const auto& name : path) table = table != nullptr ? table->get_as<toml::table>(name) : table;
  return table;
}

Result<std::string> with_edit(const std::string& text, const ConfigEdit& edit) {
  const auto document = toml::parse(text);
  const auto* table = table_at(document, edit.table);
  const auto name = join(edit.table, ".");
  const auto line = fmt::format("{} = {}", edit.key, toml_text(edit.value));
  if (table == nullptr) return fmt::format("{}\n[{}]\n{}\n", text, name, line);

  const auto* old = table->get(edit.key);
  if (old != nullptr && edit.keep_existing) return text;
  const auto views = split(text, '\n');
  std::vector<std::string> lines(views.begin(), views.end());
  const std::size_t header = table->source().begin.line;
  if (table->is_inline() || !trim(lines.at(header - 1)).starts_with('[')) {
    return fail("the sandbox must set {} in {}; write that table under a header of its own, [{}]",
                edit.key, name, name);
  }
  if (old != nullptr) {
    for (auto at = old->source().begin.line; at <= old->source().end.line; ++at) {
      lines.at(at - 1).insert(0, "# ");
    }
  }
  lines.at(header - 1) += "\n" + line;
  return join(lines, "\n");
}

}  // namespace

Result<std::string> edit_config(std::string text, const std::vector<ConfigEdit>& edits) {
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  try {
    for (const auto& edit : edits) {
      auto edited = with_edit(text, edit);
      if (!edited) return edited;
      text = std::move(*edited);
    }
  } catch (const toml::parse_error& error) {
    return fail("the sandbox cannot set its own values in this config: {}", error.description());
  }
  return text;
}

}  // namespace capacity::sandbox
