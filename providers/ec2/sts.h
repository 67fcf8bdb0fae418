#pragma once

#include "providers/ec2/wire.h"
#include "providers/shared/token_cache.h"

// Keys for an hour, from the Security Token Service.
namespace capacity::ec2 {

// Refuses keys of [cloud.NAME] that would otherwise be ignored, or that STS could not accept.
Result<> check_role_keys(const Settings& settings);
CloudResult<Expiring<Keys>> assume_role(const CloudContext& cloud, HttpClient& http,
                                        const Keys& base);
// Reads the token file afresh, because its issuer replaces it.
CloudResult<Expiring<Keys>> assume_web_identity(const CloudContext& cloud, HttpClient& http);

}  // namespace capacity::ec2
