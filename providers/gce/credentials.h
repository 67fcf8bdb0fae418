#pragma once

#include <string>

#include "providers/shared/http.h"
#include "providers/shared/token_cache.h"

namespace capacity::gce {

// From the key file that `credentials` names, read anew each time so that it can be rotated, or
// from the metadata server if it says "metadata".
CloudResult<Expiring<std::string>> fetch_token(HttpClient& http, const Settings& cloud, Time now);
// The key file's service account; empty if there is no such file.
std::string account_of(const Settings& cloud);

}  // namespace capacity::gce
