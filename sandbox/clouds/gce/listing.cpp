#include <algorithm>

#include "capacity/text.h"
#include "sandbox/clouds/gce/project.h"

namespace capacity::standins::gce {
namespace {

// It knows `FIELD eq PREFIX.*` and `FIELD="VALUE"`.
std::function<bool(const Json&)> parse_filter(const std::string& filter) {
  if (filter.empty()) return [](const Json&) { return true; };
  if (const auto at = filter.find(" eq "); at != std::string::npos && filter.ends_with(".*")) {
    return [key = "/" + filter.substr(0, at),
            prefix = filter.substr(at + 4, filter.size() - at - 6)](const Json& item) {
      return text(item, key).starts_with(prefix);
    };
  }
  if (const auto at = filter.find("=\""); at != std::string::npos && filter.ends_with('"')) {
    return [key = "/" + filter.substr(0, at),
            value = filter.substr(at + 2, filter.size() - at - 3)](const Json& item) {
      return text(item, key) == value;
    };
  }
  invalid("filter", "Invalid list filter expression.");
}

// It knows `fields` of the form "nextPageToken,items(a,b)".
Json select_fields(const Json& item, const std::string& fields) {
  const auto open = fields.find("items(");
  if (open == std::string::npos) return item;
  const auto names = fields.substr(open + 6, fields.find(')') - open - 6);
  auto selected = Json::object();
  for (const auto name : split(names, ',')) {
    if (const auto found = item.find(name); found != item.end()) selected[found.key()] = *found;
  }
  return selected;
}

}  // namespace

Json list_page(const Project& project, const Call& call, const std::vector<const Resource*>& all) {
  const auto asked = parse_count(field(call.query, "maxResults")).value_or(500);
  if (asked > 500) invalid("maxResults", "Must be less than or equal to 500");
  const auto size = std::min(static_cast<std::size_t>(asked), project.world.page_size);
  const auto matches = parse_filter(field(call.query, "filter"));
  const auto fields = field(call.query, "fields");
  const auto after = field(call.query, "pageToken");
  const auto newest = project.world.now() - project.world.lag;

  auto page = Json::object();
  std::string last;
  for (const auto* resource : all) {
    const auto token = "after+/" + text(resource->json, "/name");
    if (token <= after || resource->created > newest || !matches(resource->json)) continue;
    if (member(page, "/items").size() == size) {
      if (fields.empty() || fields.find("nextPageToken") != std::string::npos) {
        page["nextPageToken"] = last;
      }
      break;
    }
    page["items"].push_back(select_fields(resource->json, fields));
    last = token;
  }
  return page;
}

}  // namespace capacity::standins::gce
