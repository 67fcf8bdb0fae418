#pragma once

#include <string>
#include <string_view>

#include "capacity/config.h"
#include "capacity/ids.h"

// How requests and replies are signed. Each carries a munge credential over a statement.
namespace capacity::api {

constexpr std::string_view kCredentialHeader = "Capacity-Credential";

struct Statement {
  std::string subject;  // "POST /v1/why" in a request, "REPLY 200" in its reply
  std::string digest;   // of the body
  std::string nonce;    // the client's, repeated in the reply so that it answers no other request
};

struct Signed {
  Statement statement;
  Uid signer;
};

std::string request_subject(std::string_view method, std::string_view route);
std::string reply_subject(unsigned status);
std::string digest_of(std::string_view body);
std::string make_nonce();

// Only `reader` can decode the credential, and only once.
Result<std::string> sign(const BrokerConfig& broker, const Statement& statement, Uid reader);
Result<Signed> verify(const BrokerConfig& broker, const std::string& credential);

// broker.user, which is a name or a number.
Result<Uid> broker_uid(const BrokerConfig& broker);

}  // namespace capacity::api
