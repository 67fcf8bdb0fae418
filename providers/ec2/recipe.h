#pragma once

#include <array>
#include <string>
#include <vector>

#include "base/json.h"
#include "capacity/config.h"
#include "providers/ec2/marks.h"
#include "providers/shared/encoding.h"

namespace capacity::ec2 {

// The broker's promises rest on these arguments, so an override's values for them are ignored.
constexpr std::array kOwnArguments = {"MinCount",
                                      "MaxCount",
                                      "ClientToken",
                                      "DryRun",
                                      "DisableApiTermination",
                                      "InstanceInitiatedShutdownBehavior"};

constexpr const char* kInterruptibleMarket = "interruptible-capacity-reservation";

// How a source launches, once its override is merged in.
struct Recipe {
  Json arguments;  // boto3's, for RunInstances, less what differs from one launch to the next
  std::string instance_type;
  std::string placement_group;  // its name or id; a template's own is not known here
  std::string reservation;
  std::string resource_group;
  bool reserved = false;  // its machines must land in a reservation
  bool spills = false;    // and yet EC2 would launch them outside when that is full
  bool block = false;
  bool interruptible = false;  // its override has the market type of such reservations
};

Result<Recipe> make_recipe(const Source& source, const Json& override_arguments);

// What is settled when a launch is announced, so that a repeat is the very same call. An override's
// own interfaces and market options come first.
struct Choices {
  std::vector<Json> interfaces;
  std::string market;
  bool tags_volumes = false;
};

struct Launch {
  std::string zone;
  int least = 1;
  int most = 1;
  std::string token;
  std::string reservation;  // the one made or chosen for it, if any
  Tags marks;
  Choices choices;
};

struct LaunchCall {
  FormFields parameters;
  std::string summary;  // the arguments as JSON, less user data and our marks
};

Result<LaunchCall> launch_call(const Source& source, const Recipe& recipe, const Launch& launch);

}  // namespace capacity::ec2
