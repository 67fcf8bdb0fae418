#include "providers/terraform/variable.h"

#include <algorithm>

#include "providers/shared/encoding.h"
#include "providers/shared/json_fields.h"

namespace capacity::terraform {
namespace {

// HCL's lists are JSON's, but for a comma that may follow the last entry.
std::optional<std::vector<std::string>> parse_names(const Json& value) {
  if (!value.is_string()) return std::nullopt;
  std::string text(trim(text_at(value)));
  if (text.ends_with(']')) {
    const auto last = text.find_last_not_of(" \t\r\n", text.size() - 2);
    if (last != std::string::npos && text[last] == ',') text.erase(last, 1);
  }
  const auto list = json_or_null(text);
  const auto is_text = [](const Json& entry) { return entry.is_string(); };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_text)) return std::nullopt;
  return list.get<std::vector<std::string>>();
}

// Null if the list at `path` has no such Terraform variable.
CloudResult<Json> find_variable(Api& api, const std::string& path, const std::string& key) {
  return api.list(path).map([&](const std::vector<Json>& variables) {
    const auto found = std::ranges::find_if(variables, [&](const Json& variable) {
      return text_at(variable, "attributes", "key") == key &&
             text_at(variable, "attributes", "category") == "terraform";
    });
    return found == variables.end() ? Json() : *found;
  });
}

// Null if no set has it.
CloudResult<Json> value_from_sets(Api& api, const std::string& workspace, const std::string& key) {
  const auto sets = sets_with(api, workspace, key);
  if (!sets) return tl::unexpected(sets.error());
  for (const auto& set : *sets) {
    if (set.value == sets->front().value) continue;
    // To guess wrong which of them counts would destroy the instances that it names.
    return cloud_error(CloudError::Kind::kPermanent,
                       fmt::format("the variable sets {} and {} differ on {}; give the workspace a "
                                   "variable of its own",
                                   sets->front().name, set.name, key));
  }
  return sets->empty() ? Json() : sets->front().value;
}

}  // namespace

CloudResult<std::vector<VariableSet>> sets_with(Api& api, const std::string& workspace,
                                                const std::string& key) {
  std::vector<VariableSet> having;
  const auto sets = api.list(workspace + "/varsets");
  // An old Terraform Enterprise has none.
  if (!sets && sets.error().kind == CloudError::Kind::kPermanent) return having;
  if (!sets) return tl::unexpected(sets.error());
  for (const auto& set : *sets) {
    const auto variable = find_variable(
        api, fmt::format("/varsets/{}/relationships/vars", url_encode(text_at(set, "id"))), key);
    if (!variable) return tl::unexpected(variable.error());
    if (variable->is_null()) continue;
    having.push_back({one_line(text_at(set, "attributes", "name")),
                      json_at(set, "attributes", "priority") == true,
                      json_at(*variable, "attributes", "value")});
  }
  return having;
}

CloudResult<Variable> read_variable(Api& api, const std::string& workspace,
                                    const std::string& key) {
  const auto own = find_variable(api, workspace + "/vars", key);
  if (!own) return tl::unexpected(own.error());
  const auto value = own->is_null() ? value_from_sets(api, workspace, key)
                                    : CloudResult<Json>(json_at(*own, "attributes", "value"));
  if (!value) return tl::unexpected(value.error());
  if (auto names = parse_names(*value)) return Variable{text_at(*own, "id"), std::move(*names)};
  return cloud_error(CloudError::Kind::kPermanent,
                     fmt::format("the workspace needs a Terraform variable {} that is HCL, is not "
                                 "sensitive, and holds a plain list of names such as []",
                                 key));
}

CloudResult<> write_variable(Api& api, const std::string& workspace, const std::string& key,
                             const Variable& variable) {
  Json data = {{"type", "vars"}};
  data["attributes"] = {
      {"value", dump_json(variable.names)}, {"hcl", true}, {"category", "terraform"}};
  const auto done = [](const Json& /*reply*/) {};
  if (variable.id.empty()) {
    data["attributes"]["key"] = key;
    return api.call("POST", workspace + "/vars", {{"data", data}}).map(done);
  }
  data["id"] = variable.id;
  return api.call("PATCH", workspace + "/vars/" + url_encode(variable.id), {{"data", data}})
      .map(done);
}

}  // namespace capacity::terraform
