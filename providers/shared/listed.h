#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "capacity/provider.h"

// For sources whose machines are listed in the config, and so carry no mark of an order.
namespace capacity {

// The key under which to report a listed machine that is up and belongs to no order.
OrderKey listed_stray_key(std::string_view source, std::string_view machine);
// The listed machines of an order that has no notes: those of an adopted stray, or none.
std::vector<std::string> adopted_machines(const OrderSpec& order, std::string_view source,
                                          const std::vector<std::string>& listed);
// Takes `count` names from the front of `free`.
CloudResult<std::vector<std::string>> claim_listed(std::vector<std::string>& free, int count);

}  // namespace capacity
