#pragma once

#include <map>
#include <optional>
#include <string>

#include "sandbox/clouds/shared/service.h"

namespace capacity::standins::ec2 {

struct IssuedKeys {
  std::string id;
  std::string secret;
  std::string token;
  std::string role;  // empty for the host's own keys
  std::optional<Time> expires;
};

// The keys that the account accepts: the host's own, issued in a credentials file and by IMDSv2,
// and those of the roles that have been assumed.
class Identity {
 public:
  Identity(const World& world, std::string region);

  std::string file() const;
  std::string web_token_file() const;
  const std::string& web_token() const { return web_token_; }
  // Issues new keys and a new web identity token, and from then on refuses all the old.
  void rotate();
  IssuedKeys issue(const std::string& role, std::optional<Time> expires);
  // Throws Refusal unless the request bears a valid Signature Version 4. Returns the signer's role.
  std::string verify(const WireRequest& request, std::string_view service) const;
  // The same, and the signer must be the one that the site has attached the policy to.
  void verify_broker(const WireRequest& request, std::string_view service) const;
  WireReply answer_metadata(const WireRequest& request) const;

 private:
  const World& world_;
  std::string region_;
  std::map<std::string, IssuedKeys> issued_;  // by id
  IssuedKeys own_;
  std::string web_token_;
  std::string metadata_token_;
};

}  // namespace capacity::standins::ec2
