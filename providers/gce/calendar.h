#pragma once

#include <string>
#include <vector>

#include "providers/gce/context.h"

// Dynamic Workload Scheduler's calendar mode.
namespace capacity::gce {

bool can_be_booked(const std::string& machine_type);
CloudResult<std::vector<Offer>> find_offers(const Context& context, const OfferQuery& query);
CloudResult<std::string> book_offer(const Context& context, const Offer& offer,
                                    const OrderKey& key);

}  // namespace capacity::gce
