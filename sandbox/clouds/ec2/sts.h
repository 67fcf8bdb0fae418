#pragma once

#include "sandbox/clouds/ec2/identity.h"
#include "sandbox/clouds/ec2/query.h"

// The Security Token Service, which gives keys for the roles that the site's config names.
namespace capacity::standins::ec2 {

bool is_for_sts(const WireRequest& request);
WireReply answer_sts(const World& world, Identity& identity, const WireRequest& request);
WireReply sts_error(const Refusal& refusal);

}  // namespace capacity::standins::ec2
