#include "providers/shared/body_overrides.h"

#include <fnmatch.h>
#include <algorithm>
#include <cctype>
#include <set>

#include "capacity/text.h"
#include "providers/shared/http.h"
#include "system/files.h"

namespace capacity {
namespace {

constexpr int kDeepestMember = 16;

bool is_base64(const Json& value) {
  if (!value.is_string()) return false;
  const auto& text = value.get_ref<const std::string&>();
  const auto digits = std::string_view(text).substr(0, text.find_last_not_of('=') + 1);
  return text.size() % 4 == 0 && text.size() - digits.size() <= 2 &&
         std::ranges::all_of(
             digits, [](unsigned char c) { return std::isalnum(c) != 0 || c == '+' || c == '/'; });
}

// Calls `judge` for each value at `path` below `value`, which people know as `where`. Azure ignores
// letter case, so another spelling must not pass for another member.
Result<> visit_path(const Json& value, const std::string& where, std::string_view path,
                    const std::function<Result<>(const Json&, const std::string&)>& judge) {
  if (path.empty()) return judge(value, where);
  const auto slash = path.find('/');
  const std::string name(path.substr(0, slash));
  const auto rest = slash == std::string_view::npos ? std::string_view() : path.substr(slash + 1);
  const bool list = name == "#";
  if (list ? !value.is_array() : !value.is_object()) {
    return fail("{} must be {}", where, list ? "a list" : "an object");
  }
  for (const auto& member : value.items()) {
    const auto& key = member.key();
    if (!list && fnmatch(name.c_str(), key.c_str(), FNM_CASEFOLD) != 0) continue;
    const auto inner = fmt::format("{}{}{}", where, where.empty() ? "" : ".", one_line(key, 64));
    if (!list && !rest.empty() && key != name) return fail("{} must be spelt {}", inner, name);
    if (auto sound = visit_path(member.value(), inner, rest, judge); !sound) return sound;
  }
  return {};
}

Result<> vet_patch(const Json& patch, const OverrideRules& rules) {
  for (const auto& reserved : rules.reserved) {
    const auto refuse = [&](const Json& /*value*/, const std::string& where) -> Result<> {
      return fail("{} cannot be overridden, because {}", where, reserved.reason);
    };
    if (auto sound = visit_path(patch, "", reserved.path, refuse); !sound) return sound;
  }
  const auto encoded = [](const Json& value, const std::string& where) -> Result<> {
    if (is_base64(value)) return {};
    return fail("{} must be base64 on one line, as base64 -w0 FILE prints", where);
  };
  for (const auto& path : rules.base64) {
    if (auto sound = visit_path(patch, "", path, encoded); !sound) return sound;
  }
  return {};
}

}  // namespace

Result<Json> parse_overrides_file(const std::string& text) {
  bool too_deep = false;
  std::vector<std::set<std::string>> keys;  // of each object that is open
  std::optional<std::string> repeated;
  const auto watch = [&](int depth, Json::parse_event_t event, Json& value) {
    using Event = Json::parse_event_t;
    too_deep = too_deep || depth > kDeepestMember;
    if (too_deep) return false;
    if (event == Event::object_start) keys.emplace_back();
    if (event == Event::object_end) keys.pop_back();
    if (event == Event::key && !keys.back().insert(value.get<std::string>()).second) {
      repeated = value.get<std::string>();
    }
    return true;
  };
  try {
    auto json = Json::parse(text, watch);
    if (too_deep) return fail("it is nested more than {} deep", kDeepestMember);
    if (repeated)
      return fail("it has the key \"{}\" twice; merge the two", one_line(*repeated, 64));
    return json;
  } catch (const Json::exception& error) {
    // The parser goes on to quote the text that it read last.
    std::string_view words = error.what();
    words = words.substr(0, words.find("; last read"));
    return fail("it is not JSON in UTF-8: {}", trim(words.substr(words.find(']') + 1)));
  }
}

CloudResult<Json> read_body_overrides(const Source& source, const OverrideRules& rules) {
  if (!source.settings.has("overrides_file")) return Json::object();
  const auto file = source.settings.get("overrides_file");
  const auto text = read_file(file);
  if (!text) return cloud_error(CloudError::Kind::kPermanent, text.error());
  auto patch = parse_overrides_file(*text);
  const auto sound = patch.and_then([&](const Json& json) {
    return json.is_object() ? vet_patch(json, rules)
                            : fail("it must hold a JSON object: the members to merge");
  });
  if (sound) return std::move(*patch);
  return cloud_error(CloudError::Kind::kPermanent, fmt::format("{}: {}", file, sound.error()));
}

Finding broken_overrides(const CloudError& error) {
  return {Finding::Level::kError, error.message,
          "correct the file that overrides_file names; until then this source launches nothing"};
}

}  // namespace capacity
