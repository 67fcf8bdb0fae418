#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/fleet.h"
#include "model/sourcing.h"

// What the broker expects of each source and zone, from what it has seen there. These judgements
// decide what a job costs. Whether it is on time never depends on them.
namespace capacity::reconciling {

// A job that is looking for machines.
struct Course {
  const Pool* pool = nullptr;
  std::vector<const Source*> sources;  // Those that it may use, in its order.
  std::optional<Time> deadline;
  Time from;                        // When it can next start: now, or when its present run ends.
  Seconds left{};                   // How long it has to run from then.
  std::optional<Seconds> at_risk;   // Only a resumable job has this.
  Seconds warning{};                // How long it takes to save.
  const Source* current = nullptr;  // The source that it runs on until then.
  int machines = 1;
};

// An order has been, or is expected to be, that long in its source's queue.
void note_queue_time(Sourcing& sourcing, const Order& order, Seconds time, bool is_granted);

// A machine of a preemptible source has gone.
void note_life(Sourcing& sourcing, const Order& order, bool preempted, Time now);

// How long to allow for a new order in the source's queue, if it has one.
Seconds time_in_queue(const Sourcing& sourcing, const Source& source);

// How much of its slack a resumable job does not idle away, so that it can afford later returns to
// Spot.
Seconds slack_to_keep(const Course& course);

// The zones in which a resumable job asks that source, the most promising first. For a job that has
// a `current` source, only those to which a move would repay.
std::vector<std::string> zones_worth_asking(const Sourcing& sourcing, const Course& course,
                                            const Source& source, Time now);

}  // namespace capacity::reconciling
