#pragma once

#include "sandbox/clouds/azure/subscription.h"

// The calls that read what is not a VM.
namespace capacity::standins::azure {

WireReply list_permissions(Subscription& subscription, const WireRequest& request);
WireReply list_skus(Subscription& subscription, const WireRequest& request);
WireReply list_usages(Subscription& subscription, const WireRequest& request);
WireReply get_gallery_image(Subscription& subscription, const WireRequest& request);
WireReply get_availability_set(Subscription& subscription, const WireRequest& request);

}  // namespace capacity::standins::azure
