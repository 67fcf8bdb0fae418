#pragma once

#include <memory>
#include <optional>
#include <string>

#include "providers/shared/http.h"
#include "providers/shared/json_fields.h"
#include "providers/shared/token_cache.h"

namespace capacity::openstack {

struct Session {
  std::shared_ptr<HttpClient> http;
  std::string token;
  std::string compute_url;  // with no slash at its end
  Json credential;          // as Keystone describes it, access rules included
  Json roles;
};

// The compute API for one [cloud.NAME]. Safe to share between threads. Paths start with a slash.
class Nova {
 public:
  explicit Nova(CloudContext context);

  const CloudContext& context() const { return context_; }
  Time now() const { return context_.now(); }
  CloudResult<Session> log_in() { return sessions_.get(); }

  CloudResult<Json> get(const std::string& path);
  // None if Nova says that it does not exist.
  CloudResult<std::optional<Json>> find(const std::string& path);
  // Sends it at most once, and returns the id under which Nova logs it.
  CloudResult<std::string> post(const std::string& path, const Json& body);
  // Sends it at most once. Only after an error of kind kUnknown may servers have been made.
  CloudResult<> create_servers(const Json& body);
  CloudResult<> remove(const std::string& path);

 private:
  CloudResult<HttpResponse> send(const std::string& method, const std::string& path,
                                 const Json& body = {});

  CloudContext context_;
  TokenCache<Session> sessions_;
};

}  // namespace capacity::openstack
