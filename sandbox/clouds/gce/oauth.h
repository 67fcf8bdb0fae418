#pragma once

#include <map>
#include <string>

#include "sandbox/clouds/shared/keys.h"
#include "sandbox/clouds/shared/service.h"

namespace capacity::standins::gce {

// Google's token service and a VM's metadata server, for one service account.
class OAuth {
 public:
  // Writes the account's key file.
  OAuth(const World& world, const std::string& project);

  const std::string& key_file() const { return key_file_; }
  WireReply exchange(const WireRequest& request);
  WireReply metadata_token(const WireRequest& request);
  bool accepts(const WireRequest& request) const;
  void expire_tokens() { tokens_.clear(); }
  void revoke_key() { key_id_ = "revoked"; }

 private:
  Result<> check_assertion(const std::string& jwt) const;
  WireReply issue();

  const World& world_;
  Key key_ = make_rsa_key();
  std::string key_id_ = random_hex(40);
  std::string account_;
  std::string key_file_;
  std::map<std::string, Time> tokens_;  // with their ends
};

}  // namespace capacity::standins::gce
