#pragma once

#include <functional>
#include <string>
#include <vector>

#include "providers/ec2/inventory.h"
#include "providers/ec2/overrides.h"
#include "providers/ec2/recipe.h"

namespace capacity::ec2 {

// One source and the way to EC2: what every part of its provider works with.
struct Channel {
  Api& api;
  std::string install_id;
  std::string cloud;
  std::function<Time()> now;
  Source source;
  Overrides overrides;

  bool reserves_per_job() const { return source.kind == "job-reservation"; }
  // Our install's and this source's tags, and `more`.
  Tags marks(Tags more = {}) const;
  // As the overrides file stands now.
  Result<Recipe> recipe() const;
  // Whether a launch could land in it, leaving aside its state and any resource group.
  bool could_use(const Recipe& recipe, const Reservation& reservation) const;
};

}  // namespace capacity::ec2
