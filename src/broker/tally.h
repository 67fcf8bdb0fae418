#pragma once

#include "broker/broker.h"

namespace capacity {

// Adds up the month from the ledger, if a budget needs that and the last tally is getting old. Call
// it after committing a pass that saw Slurm.
Result<> refresh_spending(Broker& broker);

}  // namespace capacity
