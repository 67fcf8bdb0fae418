#pragma once

#include <vector>

#include "invoice/join.h"

// One machine's time on each side, hour by hour.
namespace capacity::invoice {

// A stretch for which the books pay.
struct Paid {
  Interval when;
  Money price;
  int count = 1;
};

// The stints' paid time within these periods. One that is still open ends `now`.
std::vector<Paid> paid_time(const std::vector<const Stint*>& stints, const Origin& origin,
                            const Periods& periods, Time now);
Micros time_of(const std::vector<Paid>& paid);
Amount price_of(const std::vector<Paid>& paid);
Interval span_of(const std::vector<Paid>& paid);
Amount for_time(Amount per_hour, Micros time);

struct Hours {
  Interval when;
  Micros booked{};
  Micros invoiced{};
};

// A machine's invoiced time in each charge period, in order. It is empty if no row gives any.
std::vector<Hours> invoiced_time(std::vector<Metering> meterings, const Origin& origin);

// The stretches in which the two sides differ by more than the broker's looks can explain.
std::vector<Hours> missed_time(std::vector<Hours> invoiced, const std::vector<Paid>& paid,
                               Seconds look);

}  // namespace capacity::invoice
