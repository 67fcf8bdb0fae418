#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "providers/shared/encoding.h"
#include "providers/shared/http.h"
#include "providers/shared/json_fields.h"
#include "providers/shared/token_cache.h"

namespace capacity::gce {

// The Compute Engine v1 API for one [cloud.NAME]. Safe to share between threads. A path is relative
// to the project ("zones/z/instances") unless it starts with "projects/".
class Api {
 public:
  explicit Api(CloudContext context);

  const CloudContext& context() const { return context_; }
  std::string project() const { return context_.config.settings.get("project"); }
  Time now() const { return context_.now(); }
  CloudResult<> log_in();

  // None if it does not exist.
  CloudResult<std::optional<Json>> find(const std::string& path);
  // The items of every page.
  CloudResult<std::vector<Json>> list(const std::string& path, FormFields query);
  CloudResult<Json> post(const std::string& path, const Json& body);

  // These return the path of the operation that they start, or "" if there is nothing left to do.
  // Google ignores a repeat of `request_id`.
  CloudResult<std::string> create(const std::string& path, const Json& body,
                                  const std::string& request_id);
  CloudResult<std::string> remove(const std::string& path);

  // Any status is a reply.
  CloudResult<HttpResponse> send(const std::string& method, const std::string& path,
                                 const Json& body = {});
  // Those of them that we hold on the project itself, as Cloud Resource Manager tells it.
  CloudResult<std::set<std::string>> test_permissions(const std::vector<std::string>& names);

 private:
  CloudResult<HttpResponse> send_to(const std::string& method, const std::string& url,
                                    const Json& body);

  CloudContext context_;
  std::string endpoint_;
  HttpClient http_;
  TokenCache<> tokens_;
};

// "zones/z/operations/NAME" or "global/operations/NAME"
std::string operation_path(const Json& operation);
// What follows the last slash of one of Google's links.
std::string last_part(const std::string& link);

}  // namespace capacity::gce
