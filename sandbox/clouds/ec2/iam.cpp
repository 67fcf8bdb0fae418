#include "sandbox/clouds/ec2/iam.h"

#include <fnmatch.h>
#include <algorithm>
#include <nlohmann/json.hpp>

#include "capacity/text.h"
#include "sandbox/clouds/ec2/query.h"

namespace capacity::standins::ec2 {
namespace {

std::vector<std::string> one_or_many(const nlohmann::json& value) {
  return (value.is_array() ? value : nlohmann::json::array({value}))
      .get<std::vector<std::string>>();
}

bool any_matches(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace

Result<> Iam::attach(const std::string& document) {
  std::vector<Statement> statements;
  try {
    const auto policy = nlohmann::json::parse(document);
    if (policy.at("Version") != "2012-10-17")
      return fail("the policy's Version must be 2012-10-17");
    for (const auto& entry : policy.at("Statement")) {
      if (entry.at("Effect") != "Allow") return fail("only Allow statements are understood");
      Statement statement{one_or_many(entry.at("Action")), one_or_many(entry.at("Resource"))};
      const auto conditions = entry.value("Condition", nlohmann::json::object());
      for (const auto& [test, keys] : conditions.items()) {
        if (test != "StringEquals") return fail("only StringEquals conditions are understood");
        for (const auto& [key, values] : keys.items()) statement.equals[key] = one_or_many(values);
      }
      statements.push_back(std::move(statement));
    }
  } catch (const nlohmann::json::exception& error) {
    return fail("not an IAM policy: {}", error.what());
  }
  statements_ = std::move(statements);
  denied_.clear();
  return {};
}

void Iam::authorize(const std::string& action, const std::string& resource, const Fields& context) {
  const auto allows = [&](const Statement& statement) {
    return any_matches(statement.actions, action) && any_matches(statement.resources, resource) &&
           std::ranges::all_of(statement.equals, [&](const auto& condition) {
             return contains(condition.second, field(context, condition.first));
           });
  };
  if (denied_.contains(action) || (statements_ && std::ranges::none_of(*statements_, allows))) {
    throw Refusal{
        "UnauthorizedOperation",
        fmt::format("You are not authorized to perform this operation. User: "
                    "arn:aws:sts::111122223333:assumed-role/broker/i-0 is not authorized to "
                    "perform: {} on resource: {} because no identity-based policy allows it.",
                    action, resource),
        403};
  }
  used_.insert(action);
}

std::vector<std::string> Iam::unused() const {
  std::set<std::string> actions;
  for (const auto& statement : statements_.value_or(std::vector<Statement>{})) {
    actions.insert(statement.actions.begin(), statement.actions.end());
  }
  std::erase_if(actions, [&](const std::string& action) { return used_.contains(action); });
  return {actions.begin(), actions.end()};
}

}  // namespace capacity::standins::ec2
