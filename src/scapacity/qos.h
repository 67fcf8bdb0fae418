#pragma once

#include <map>
#include <string>

#include "capacity/config.h"

// The QOSs with which Slurm caps one user's share of a pool.
namespace capacity::cli {

// The MaxTRESPerUser of each QOS in Slurm's database.
using QosLimits = std::map<std::string, std::string>;
Result<QosLimits> read_qos_limits(const Config& config);

// "sacctmgr add qos a100 MaxTRESPerUser=gres/gpu=8", or the same to modify one that exists.
std::string command_for_cap(const Pool& pool, bool exists);

// slurmctld does not start if a partition names a QOS that the database lacks.
Result<> require_qos(const Config& config);

}  // namespace capacity::cli
