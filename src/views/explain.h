#pragma once

#include <string>

#include "model/reading.h"
#include "model/state.h"

// What the broker says of one job: to `scapacity why`, and to the job's gate.
namespace capacity {

// The job that a person means by "42", "42_3" or "42+1", or null. An array's or heterogeneous job's
// own id stands for the member that has most to explain.
const Job* find_job(const State& state, const Reading& slurm, const std::string& label);
// `job` is as Slurm lists it and `run` is its latest. One of them may be null.
Explanation explain(const Config& config, const State& state, const SlurmSetup& slurm,
                    const Job* job, const Run* run, Time now);
// One line on all the tasks of an array, or all the components of a job, that Slurm lists.
std::string sum_up_family(const Config& config, const State& state, const Reading& slurm,
                          JobId family, Time now);

// Why a job that Slurm has allocated has no machines yet.
const Wait& wait_of(const State& state, const Job& job);
// Whether a job's gate has nothing left to wait for.
bool gate_may_open(const State& state, const Cluster& cluster, JobId job, int restarts);

}  // namespace capacity
