#pragma once

#include "sandbox/clouds/ec2/account.h"
#include "sandbox/clouds/ec2/identity.h"

// Service Quotas, which AWS serves apart from EC2 and in JSON.
namespace capacity::standins::ec2 {

bool is_for_quotas(const WireRequest& request);
WireReply answer_quotas(Account& account, const Identity& identity, const WireRequest& request);

}  // namespace capacity::standins::ec2
