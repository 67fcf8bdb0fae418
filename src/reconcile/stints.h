#pragma once

#include <string>

#include "reconcile/effects.h"

// Gives every second of every machine to exactly one use.
namespace capacity::reconciling {

// The stint with which a machine of this source begins.
Stint first_stint(const Config& config, const Source& source, std::string machine, Time from);
// Starts a new stint at that time if the machine's use has changed, or closes its last if it is
// gone.
void book(const View& view, Fleet& fleet, Effects& out, const Machine& machine, Time at);
// Stops charging for the earmarks that have run out, as of when they did. It must come first in a
// pass, since nobody pays for the time that the broker took to notice.
void book_ended_earmarks(const View& view, Fleet& fleet, Effects& out);
// Starts a new stint at that time if what the site pays has changed.
void reprice(Fleet& fleet, Effects& out, const Machine& machine, Money price, Time at);
// Books the prepaid machines of a source that nothing runs on.
void book_unused(const View& view, Sourcing& sourcing, Effects& out, const Source& source,
                 int unused);
// Stops booking those of the sources that have left the config.
void book_removed_sources(const View& view, Sourcing& sourcing, Effects& out);

}  // namespace capacity::reconciling
