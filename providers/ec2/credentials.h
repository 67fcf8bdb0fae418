#pragma once

#include <string>

#include "capacity/provider.h"
#include "providers/shared/http.h"
#include "providers/shared/token_cache.h"

namespace capacity::ec2 {

struct Keys {
  std::string id;
  std::string secret;
  std::string session_token;
};

// Reads one profile of an AWS shared credentials file. An error never quotes the text.
Result<Keys> parse_profile(std::string_view text, const std::string& profile);

// Keys from the one place that the config names. A file is read for each call, so that rotating
// its keys needs no restart. Safe to share between threads.
class Credentials {
 public:
  Credentials(const CloudContext& context, HttpClient& http);

  CloudResult<Keys> get();
  // EC2 has refused the keys. Tells whether get() may now give others.
  bool forget();

 private:
  CloudResult<Expiring<Keys>> fetch_role_keys();

  Settings settings_;
  HttpClient& http_;
  TokenCache<Keys> role_keys_;
};

}  // namespace capacity::ec2
