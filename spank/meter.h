#pragma once

extern "C" {
#include <slurm/spank.h>
}

// Each appends one record to the node's spool, which the plugstack argument spool=DIR names.
// A problem is only logged: an error from a prolog or epilog would drain the node.
namespace capacity {

void meter_prolog(spank_t spank, int argc, char** argv) noexcept;
void meter_epilog(spank_t spank, int argc, char** argv) noexcept;

}  // namespace capacity
