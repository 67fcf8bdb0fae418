#include "sandbox/clouds/ec2/query.h"

#include <algorithm>
#include <pugixml.hpp>
#include <sstream>

#include "capacity/text.h"

namespace capacity::standins::ec2 {

std::string Query::required(const std::string& name) const {
  if (text(name).empty()) {
    throw Refusal{"MissingParameter", "The request must contain the parameter " + name};
  }
  return text(name);
}

int Query::number(const std::string& name) const {
  const auto value = parse_count(required(name));
  if (!value || *value < 1 || *value > 1000000) {
    throw Refusal{"InvalidParameterValue", "Invalid value for " + name};
  }
  return static_cast<int>(*value);
}

Time Query::time(const std::string& name) const {
  const auto value = parse_time(required(name));
  if (!value) throw Refusal{"InvalidParameterValue", "Invalid date for " + name};
  return *value;
}

bool Query::has(const std::string& name) const {
  const auto under = fields.lower_bound(name + ".");
  return fields.contains(name) || (under != fields.end() && under->first.starts_with(name + "."));
}

std::vector<std::string> Query::members(const std::string& name) const {
  std::vector<std::string> names;
  for (auto next = name + ".1"; has(next); next = fmt::format("{}.{}", name, names.size() + 1)) {
    names.push_back(next);
  }
  return names;
}

std::vector<std::string> Query::list(const std::string& name) const {
  auto values = members(name);
  for (auto& value : values) value = text(value);
  return values;
}

Fields Query::tags(const std::string& name, const std::string& resource_type) const {
  Fields found;
  for (const auto& specification : members(name)) {
    if (required(specification + ".ResourceType") != resource_type) continue;
    if (!found.empty()) {
      throw Refusal{"InvalidParameterValue",
                    "The same resource type may not be specified more than once"};
    }
    for (const auto& tag : members(specification + ".Tag")) {
      const auto key = required(tag + ".Key");
      const auto value = text(tag + ".Value");
      if (key.size() > 127 || value.size() > 256 || key.starts_with("aws:") ||
          !found.emplace(key, value).second) {
        throw Refusal{"InvalidParameterValue", "Invalid or duplicate tag " + key};
      }
    }
  }
  if (found.size() > 50) throw Refusal{"TagLimitExceeded", "A resource can have 50 tags"};
  return found;
}

bool Query::passes_filters(const Fields& attributes, const Fields& tags) const {
  return std::ranges::all_of(members("Filter"), [&](const std::string& filter) {
    const auto name = required(filter + ".Name");
    const auto values = list(filter + ".Value");
    if (values.size() > 200) throw Refusal{"FilterLimitExceeded", "A filter can have 200 values"};
    if (name.starts_with("tag:")) return contains(values, field(tags, name.substr(4)));
    if (!attributes.contains(name)) {
      throw Refusal{"InvalidParameterValue", fmt::format("The filter '{}' is invalid", name)};
    }
    return contains(values, attributes.at(name));
  });
}

std::string leaf(const std::string& name, const std::string& text) {
  if (text.empty()) return {};
  pugi::xml_document document;
  document.append_child(name.c_str()).text().set(text.c_str());
  std::ostringstream xml;
  document.first_child().print(xml, "", pugi::format_raw);
  return xml.str();
}

std::string leaf(const std::string& name, std::int64_t number) {
  return branch(name, std::to_string(number));
}

std::string leaf(const std::string& name, Time time) {
  auto text = format_time(time);
  return branch(name, text.insert(text.size() - 1, ".000"));
}

std::string branch(const std::string& name, const std::string& inner) {
  return fmt::format("<{0}>{1}</{0}>", name, inner);
}

std::string tag_set(const Fields& tags) {
  std::string items;
  for (const auto& [key, value] : tags) {
    items += branch("item", leaf("key", key) + leaf("value", value));
  }
  return branch("tagSet", items);
}

std::string page(const Query& query, const std::string& set, const std::vector<Listed>& items,
                 std::size_t page_size) {
  if (query.has("MaxResults")) {
    const auto most = static_cast<std::size_t>(query.number("MaxResults"));
    if (most > 1000) throw Refusal{"InvalidParameterValue", "MaxResults is at most 1000"};
    page_size = std::min(page_size, most);
  }
  auto next = std::ranges::upper_bound(items, query.text("NextToken"), {}, &Listed::id);
  std::string inner;
  for (; next != items.end() && page_size > 0; ++next, --page_size) {
    inner += branch("item", next->xml);
  }
  return branch(set, inner) + (next == items.end() ? "" : leaf("nextToken", std::prev(next)->id));
}

}  // namespace capacity::standins::ec2
