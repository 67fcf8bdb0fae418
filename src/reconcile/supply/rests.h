#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>

#include "reconcile/view.h"

// Spares a source and zone that has refused an order from being asked again and again.
namespace capacity::reconciling {

// What an order asks of a source.
struct Ask {
  int count = 0;
  Seconds needed{};

  bool operator==(const Ask&) const = default;
};

// Starts a rest at the order's source and zone, or lengthens it.
void rest_source(const View& view, Sourcing& sourcing, const Order& order, CloudError refusal);
// Ends that rest early. It is remembered, so that the needs that it held back return a few at a
// time.
void end_rest(Sourcing& sourcing, const Order& order, Time now);
// The rest that keeps such an order away now, or null.
const Rest* rest_against(const SourceState& health, const std::string& zone, Ask ask, Time now);
// Whether it has refused an order since it last delivered or took back a machine.
bool refuses(const SourceState& health, const std::optional<std::string>& zone = {});

// After a rest, only a few orders at a time find out whether the refusal still holds. This counts
// them for the length of one pass.
class Trials {
 public:
  // False if enough orders are on trial there already.
  bool take(const Fleet& fleet, const SourceState& health, const Source& source,
            const std::string& zone, Ask ask, Time now);

 private:
  // How many more orders of each size may try a zone that has just ended its rest.
  std::map<std::tuple<const Rest*, int, Seconds>, int> left_;
};

}  // namespace capacity::reconciling
