#pragma once

#include "broker/broker.h"

namespace capacity {

// Lets the calls that wait change the state that a pass has made.
void run_amendments(Broker& broker);
// Answers those that can be answered. True if some were put off, and want another pass at once.
bool answer_waiters(Broker& broker, bool committed);

}  // namespace capacity
