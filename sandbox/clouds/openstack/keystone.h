#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string>

#include "sandbox/clouds/shared/keys.h"
#include "sandbox/clouds/shared/service.h"

namespace capacity::standins::openstack {

using Json = nlohmann::json;

// One application credential, and the middleware that holds Nova's callers to its access rules.
class Keystone {
 public:
  // Writes clouds.yaml.
  Keystone(const World& world, std::string compute_path);

  const std::string& clouds_yaml() const { return file_; }
  WireReply issue_token(const WireRequest& request);
  bool admits(const WireRequest& request);
  static WireReply unauthorized();

  void set_rules(Json rules) { rules_ = std::move(rules); }
  std::string unused_rules() const;
  void expire_tokens() { tokens_.clear(); }
  void revoke() { secret_ = random_hex(64); }

 private:
  const World& world_;
  std::string compute_path_;
  std::string file_;
  std::string id_ = random_hex(32);
  std::string secret_ = random_hex(64);
  Json rules_ = Json::array();  // none allows everything
  std::set<Json> used_;
  std::map<std::string, Time> tokens_;
};

// Keystone's own reading of a rule's path.
bool path_matches(const std::string& pattern, const std::string& path);

}  // namespace capacity::standins::openstack
