#pragma once

#include <pugixml.hpp>
#include <string>
#include <vector>

#include "providers/shared/encoding.h"
#include "providers/shared/http.h"

// What calls to EC2, STS and Service Quotas have in common.
namespace capacity::ec2 {

struct Keys {
  std::string id;
  std::string secret;
  std::string session_token;
};

// Empty if the config replaces EC2's endpoint and not this one, for such a site may not want, or be
// able, to reach AWS's own.
std::string endpoint_of(const Settings& settings, const char* key, const char* service);
HttpRequest query_request(const std::string& url, const char* version, const std::string& action,
                          FormFields fields);
HttpRequest with_signature(HttpRequest request, const std::string& region, const char* service,
                           const Keys& keys);
// The document, if it answers `action`. An error quotes none of `secrets`.
CloudResult<pugi::xml_document> read_reply(const HttpResponse& response, const std::string& action,
                                           const std::vector<std::string>& secrets);

// How the broker should react to one of AWS's error codes.
CloudError::Kind kind_of_code(std::string_view code, int http_status);
bool has_code(const CloudError& error, std::string_view code);
inline bool is_unauthorized(const CloudError& error) {
  return has_code(error, "UnauthorizedOperation");
}
// Whether asking again would get the same refusal.
inline bool is_lasting(const CloudError& error) {
  return error.kind == CloudError::Kind::kPermanent;
}

}  // namespace capacity::ec2
