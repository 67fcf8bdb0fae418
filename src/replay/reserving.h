#pragma once

#include <vector>

#include "pricing/calendar.h"
#include "replay/outcome.h"

// How many machines it would have paid to reserve.
namespace capacity::model {

struct Reserving {
  int machines = 0;
  Money saves;        // over the period, after paying for them
  double in_use = 0;  // the share of their time that would have been used
};

// A reserved machine costs `price` an hour for the whole period, and at each moment stands in for
// the dearest rented one that is left. One more is reserved for as long as that saves money.
Reserving worth_reserving(const std::vector<Rental>& rentals, billing::Interval period,
                          Money price);

// What a machine of the pool costs with no commitment and no queue. A pool with no such source has
// that of its dearest. It is 0 if all its sources are prepaid.
Money list_price(const Pool& pool);

}  // namespace capacity::model
