#pragma once

#include <string>
#include <vector>

#include "reconcile/effects.h"

// How machines and orders are given back, and how an order's fate is noted.
namespace capacity::reconciling {

// Starts the release of a machine that serves no node. One that is on its way out is left alone.
void release(Fleet& fleet, Effects& out, const Machine& machine, const std::string& reason);
// Marks a machine to be released once it has left its node.
void retire(Fleet& fleet, const Machine& machine, const std::string& reason);
// Starts the release of an order, and of whatever it has delivered.
void withdraw(Fleet& fleet, Sourcing& sourcing, Effects& out, const Order& order,
              const std::string& reason);
// Starts the release of the machine's order, if none of that order's machines is still wanted.
void release_order_if_empty(Fleet& fleet, const Machine& machine, Time now);

// Notes how an order has fared, in place of what was noted of it before.
void add_attempt(std::vector<Attempt>& attempts, const Order& order, std::string outcome);
// Does that in the search of the order's purpose, and logs it.
void record_attempt(Sourcing& sourcing, Effects& out, const Order& order, std::string outcome);

}  // namespace capacity::reconciling
