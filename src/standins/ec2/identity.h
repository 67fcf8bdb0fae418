#pragma once

#include <string>

#include "standins/shared/service.h"

namespace capacity::standins::ec2 {

// The one set of keys that the account accepts, issued in a credentials file and by IMDSv2.
class Identity {
 public:
  Identity(const World& world, std::string region);

  std::string file() const;
  // Issues new keys, and from then on refuses the old as expired.
  void rotate();
  // Throws Refusal unless the request bears a valid Signature Version 4.
  void verify(const WireRequest& request, std::string_view service = "ec2") const;
  WireReply answer_metadata(const WireRequest& request) const;

 private:
  std::string signature(const WireRequest& request, const std::string& signed_headers,
                        const std::string& scope) const;

  const World& world_;
  std::string region_;
  std::string key_id_;
  std::string secret_;
  std::string session_token_;
  std::string metadata_token_;
};

}  // namespace capacity::standins::ec2
