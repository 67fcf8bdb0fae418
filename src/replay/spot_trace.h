#pragma once

#include <map>
#include <string>
#include <vector>

#include "capacity/config.h"
#include "csv/table.h"

// When each zone had Spot machines, and what they cost.
namespace capacity::model {

// What a zone offers from one time on. The prices are for a machine-hour.
struct Offer {
  Time from;
  bool available = false;
  Money spot;
  Money on_demand;
};

// It has no Spot before its first offer, and none from its last on, which ends its trace.
struct SpotZone {
  std::vector<Offer> offers;  // in order of time, and never empty

  // When it next has no Spot, which may be now.
  Time available_until(Time now) const;
  // What one machine costs. The nearest offer gives the price outside the trace.
  Money cost(Money Offer::*price, Time from, Time to) const;
};

struct SpotTrace {
  std::string name;  // of its file
  std::map<std::string, SpotZone> zones;
};

// CSV with the columns time_s, zone, available, spot_price and on_demand_price. Its seconds count
// from `start`.
Result<SpotTrace> read_spot_trace(const InputFile& file, Time start);

// Refuses a pool that could get Spot in a zone of which the trace says nothing.
Result<> check_zones(const SpotTrace& trace, const Pool& pool);

}  // namespace capacity::model
