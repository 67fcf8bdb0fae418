#pragma once

#include "capacity/config.h"
#include "tests/simulator/dice.h"

// The sites and jobs of the seeds that have several pools for a job, and bursts.
namespace capacity::model {

class World;

// Gives the pools shapes and GPU types, and adds a third pool and perhaps a [burst] table.
void add_pools(Config& config, Dice& dice);
void add_site(World& w);

// Submits a job or an array as job_submit places it.
void submit_chooser(World& w);
// A pool runs dry or has stock again, two deliver at once, or the broker is killed.
void change_pools(World& w);
// Leaves one pool dry and the others well stocked, and returns the dry one.
std::string dry_one_pool(World& w);

}  // namespace capacity::model
