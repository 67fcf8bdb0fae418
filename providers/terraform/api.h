#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "providers/shared/http.h"

namespace capacity::terraform {

// Reads a file that holds a token alone, or the credentials.tfrc.json of `terraform login`.
Result<std::string> parse_token(std::string_view text, const std::string& host);

// The JSON:API of HCP Terraform and Terraform Enterprise. Paths start after /api/v2.
class Api {
 public:
  explicit Api(Settings settings);

  CloudResult<Json> call(const std::string& method, const std::string& path, const Json& body = {});
  // The entries of every page.
  CloudResult<std::vector<Json>> list(const std::string& path);
  // A log's address is its own credential, so it gets no token and appears in no message.
  std::string read_log(const std::string& url);

 private:
  Result<std::string> token() const;

  Settings settings_;
  std::string endpoint_;
  HttpClient http_;
};

}  // namespace capacity::terraform
