#pragma once

#include <string>

#include "reconcile/pass.h"

// The three ways to stop a job that Slurm has allocated: requeue it, hold it, or end it.
namespace capacity::reconciling {

// Returns a waiting job to Slurm's queue, and leaves other jobs on its nodes alone. One that is
// held stays held. The job must be one that can be requeued.
void take_back(Pass& pass, const Job& job);
bool can_take_back(const Job& job);

// Records a hold, unless there is one. enforce_hold() carries it out, in this pass or the next.
void hold(Pass& pass, JobId job, Hold terms);
// Brings Slurm into line with our hold, or forgets the hold once someone has released the job.
// An allocated job that cannot be requeued is ended instead.
void enforce_hold(Pass& pass, const Job& job, JobMemory& memory);
// Lets an owner release a job that was held as it left its nodes, whoever asked for the hold.
void keep_hold_the_owners(Pass& pass, const Job& job, JobMemory& memory);

// Ends an allocated job. The first reason given is the one that stays.
void cancel(Pass& pass, const Job& job, const std::string& reason);

}  // namespace capacity::reconciling
