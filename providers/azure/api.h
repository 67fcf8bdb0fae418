#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "base/json.h"
#include "providers/shared/http.h"
#include "providers/shared/token_cache.h"

namespace capacity::azure {

constexpr const char* kComputeVersion = "?api-version=2022-08-01";

// How the broker should react to one of Azure's codes; kPermanent if there is nothing special.
CloudError::Kind kind_of_code(const std::string& code, const std::string& message);

// Whether the resource that was called does not exist.
bool is_not_found(const CloudError& error);

// Azure Resource Manager. A path starts with /subscriptions and ends with its api-version.
class Api {
 public:
  explicit Api(const CloudContext& context);

  std::string subscription() const { return context_.config.settings.get("subscription"); }
  // The reply is null for a GET of a resource that does not exist.
  CloudResult<Json> call(const std::string& method, const std::string& path, const Json& body = {});
  // The entries of every page.
  CloudResult<std::vector<Json>> list(std::string path);

 private:
  CloudResult<HttpResponse> send(const std::string& method, const std::string& path,
                                 const Json& body);

  CloudContext context_;
  std::string endpoint_;
  HttpClient http_;
  TokenCache<> token_;
  std::atomic<Time> not_before_{};  // from Retry-After
};

}  // namespace capacity::azure
