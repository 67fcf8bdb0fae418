#pragma once

#include <string>

#include "reconcile/effects.h"

// How the broker holds a job, or ends it.
namespace capacity::reconciling {

// Records a hold, unless there is one. enforce_hold() carries it out, in this pass or the next.
void hold(Jobs& jobs, Effects& out, JobId job, Hold terms);
// Brings Slurm into line with our hold, or forgets the hold once someone has released the job.
// An allocated job that cannot be requeued is ended instead, and one that bursts goes back to the
// site.
void enforce_hold(Jobs& jobs, Effects& out, const Job& job);
// Lets an owner release a job that was held as it left its nodes, whoever asked for the hold.
void keep_hold_the_owners(Jobs& jobs, Effects& out, const Job& job, const JobMemory& memory);

// Ends an allocated job. The first reason given is the one that stays.
void cancel(Jobs& jobs, Effects& out, const Job& job, const std::string& reason);

}  // namespace capacity::reconciling
