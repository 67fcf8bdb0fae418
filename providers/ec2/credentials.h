#pragma once

#include <string>

#include "capacity/provider.h"
#include "providers/ec2/wire.h"
#include "providers/shared/token_cache.h"

namespace capacity::ec2 {

// Reads one profile of an AWS shared credentials file. An error never quotes the text.
Result<Keys> parse_profile(std::string_view text, const std::string& profile);

// Keys from the one place that the config names, or those of the role that they assume. A file is
// read for each call, so that rotating its keys needs no restart. Safe to share between threads.
class Credentials {
 public:
  Credentials(const CloudContext& context, HttpClient& http);

  CloudResult<Keys> get();
  // EC2 has refused the keys. Tells whether get() may now give others.
  bool forget();

 private:
  CloudResult<Keys> base_keys();
  CloudResult<Expiring<Keys>> fetch_role_keys();

  CloudContext cloud_;
  const Settings& settings_ = cloud_.config.settings;
  HttpClient& http_;
  TokenCache<Keys> role_keys_;  // the instance's
  TokenCache<Keys> web_keys_;
  TokenCache<Keys> assumed_keys_;
};

}  // namespace capacity::ec2
