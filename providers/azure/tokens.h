#pragma once

#include <string>

#include "providers/shared/http.h"
#include "providers/shared/token_cache.h"

namespace capacity::azure {

struct Principal {
  std::string tenant;
  std::string client_id;
  std::string secret;
};

// Reads what `az ad sp create-for-rbac` prints, in either form. An error never quotes the text.
Result<Principal> parse_principal(const std::string& text);
// A token for Resource Manager at `audience`, from the one place that the config names.
CloudResult<Expiring<std::string>> fetch_token(const CloudContext& context, HttpClient& http,
                                               const std::string& audience);

}  // namespace capacity::azure
