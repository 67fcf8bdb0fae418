#pragma once

#include <string>

#include "capacity/price.h"
#include "model/cluster.h"
#include "tests/simulator/dice.h"

// Rates by account, class and QOS, for the seeds that have them.
namespace capacity::model {

void add_tariff(Config& config, Dice& dice);
// The QOS that Slurm gives a job. Without such rates it has none, and no dice are thrown.
std::string random_qos(const Config& config, Dice& dice);
// What job_submit knows of that payer.
Payer as_typed(const Config& config, Payer payer, Dice& dice);
// What the job must pay, worked out without the product's rules.
Money true_rate(const Config& config, const Pool& pool, const Source& source, const Job& job);

}  // namespace capacity::model
