#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sandbox/clouds/shared/wire.h"

namespace capacity::standins::ec2 {

// The Allow statements of an IAM policy. Until one is attached, everything is allowed.
class Iam {
 public:
  Result<> attach(const std::string& document);
  // Takes an action out of the policy, until the next is attached.
  void deny(const std::string& action) { denied_.insert(action); }
  // Throws Refusal unless a statement allows it. `context` holds the request's condition keys.
  void authorize(const std::string& action, const std::string& resource,
                 const Fields& context = {});
  // The policy's actions that no call has needed yet.
  std::vector<std::string> unused() const;

 private:
  struct Statement {
    std::vector<std::string> actions;
    std::vector<std::string> resources;
    std::map<std::string, std::vector<std::string>> equals;
  };

  std::optional<std::vector<Statement>> statements_;
  std::set<std::string> denied_;
  std::set<std::string> used_;
};

}  // namespace capacity::standins::ec2
