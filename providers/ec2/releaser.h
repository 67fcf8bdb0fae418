#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "providers/ec2/survey.h"

namespace capacity::ec2 {

// Terminates the machines that are not wanted, and keeps each job's reservation no larger than the
// machines left in it.
class Releaser {
 public:
  explicit Releaser(const Channel& channel) : channel_(channel) {}

  // Appends to `steps`, and leaves alone the orders that have one already.
  void advance(Survey& survey, std::vector<Step>& steps);

 private:
  using Outcomes = std::map<std::string, CloudResult<>>;  // by instance

  bool is_due(const std::string& id) const { return !asked_.contains(id); }
  void remember(const std::string& id, const CloudResult<>& outcome);
  void terminate(std::span<const std::string> ids, Outcomes& outcomes);
  std::optional<Step> fit_reservation(Standing& standing);

  const Channel& channel_;
  // What we lately asked EC2 to end. Its lists lag, and asking in every round would be throttled.
  std::map<std::string, Time> asked_;
};

}  // namespace capacity::ec2
