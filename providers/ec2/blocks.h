#pragma once

#include <string>
#include <vector>

#include "providers/ec2/channel.h"

// Finding and buying Capacity Blocks.
namespace capacity::ec2 {

CloudResult<std::vector<Offer>> block_offers(const Channel& channel, const OfferQuery& query);
CloudResult<std::string> buy_block(const Channel& channel, const Offer& offer, const OrderKey& key);

}  // namespace capacity::ec2
