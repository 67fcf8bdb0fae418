#pragma once

#include "capacity/meter.h"
#include "model/jobs.h"

namespace capacity {

// Counts what a node reports of a run. A record that is repeated, or that is from a node that Slurm
// did not give the run, changes nothing.
void apply_record(Run& run, const MeterRecord& record);

}  // namespace capacity
