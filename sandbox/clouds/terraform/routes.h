#pragma once

#include <string>

#include "base/json.h"
#include "sandbox/clouds/terraform/workspace.h"

namespace capacity::standins::terraform {

struct Site {
  Workspace workspace;
  std::string id;
  std::string variable_name;
  std::string token;
  Json access;  // a team's permissions; null for an owner's token
};

// "runs.create"; empty for a call that does not exist.
std::string route_of(const WireRequest& request);
WireReply answer_route(Site& site, const WireRequest& request);
WireReply error_reply(int status, const std::string& title);

}  // namespace capacity::standins::terraform
