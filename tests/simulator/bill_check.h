#pragma once

#include <string>

#include "capacity/money.h"

namespace capacity::model {

class World;

// Once every job has ended and every machine is gone. It asks the broker for the books as sbill
// does, prices them and sacct's rows with sbill's code, and compares that with what truly happened.
void check_bill(World& world);

// What is certain to have been spent so far, going by the models alone.
Money least_charged(const World& world, const std::string& account);
Money least_paid(const World& world);

}  // namespace capacity::model
