#pragma once

#include <set>
#include <string>
#include <vector>

#include "providers/ec2/survey.h"

namespace capacity::ec2 {

// Takes wanted orders towards kGranted. Each call that makes something is announced, with its
// token, one step before it is sent, so that after a crash or a lost reply the very same call can
// be repeated. One-machine orders in a zone share a call.
class Launcher {
 public:
  explicit Launcher(const Channel& channel) : channel_(channel) {}

  // Both append to `steps`, and leave alone the orders that have one already.
  void withdraw(Survey& survey, std::vector<Step>& steps);
  void advance(Survey& survey, std::vector<Step>& steps);

 private:
  using Orders = std::vector<Standing*>;

  std::string new_token(Standing& standing);
  // Notes that the announced call was refused, or never sent.
  void retract(Standing& standing);
  // Notes that its outcome cannot be learnt by repeating it.
  void watch(Standing& standing, const std::string& doubt);
  // For an error that leaves no room for another try of the announced call.
  Step refused(Standing& standing, const CloudError& error, bool first_try);

  std::optional<Step> reserve(Standing& standing, const Result<Recipe>& recipe);
  void announce(const Orders& waiting, const Survey& survey, std::vector<Step>& steps);
  void launch(const Orders& members, const Survey& survey, const Orders& waiting,
              std::vector<Step>& steps);

  const Channel& channel_;
  std::set<std::string> unsent_;  // tokens that this process announced and EC2 cannot have acted on
  std::optional<CloudResult<std::string>> platform_;  // asked for once in a round
};

}  // namespace capacity::ec2
