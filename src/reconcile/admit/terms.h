#pragma once

#include <string>
#include <vector>

#include "reconcile/pass.h"

// Checks a job against what it asked for and was quoted. Anyone may have changed the job, or the
// config, since it was submitted. Each refusal completes the sentence "Job 42 is held: ...".
namespace capacity::reconciling {

// The job's tag, for the partition that it is in. A job with no tag takes what that has.
Tag tag_of(const Listed& listed);

// The sources that can serve the job, in the order to try them. Never empty.
Result<std::vector<std::string>> allowed_sources(const Listed& listed, const Tag& tag);

// False if every one of the sources is a reservation of fewer machines.
bool has_room_for(const Pass& pass, const std::vector<std::string>& sources, int machines);
// Refuses a waiting job that is too large for them, once one has refused an order.
Result<> check_reservations(const Pass& pass, const Job& job,
                            const std::vector<std::string>& sources);

// A new quote, if Slurm has given the job more than its own quote counted.
std::optional<Quote> dearer_quote(const Pass& pass, const Listed& listed,
                                  const std::vector<std::string>& sources);

// Drops the sources on which this run could take its family past --max-cost, and sets the run's
// ceiling. `committed` is what the family has spent or may yet, and gains this run's part.
Result<> apply_max_cost(const Pass& pass, const Listed& listed, Money& committed,
                        std::vector<std::string>& sources);
// The same question for a pending job, whose next run may start on a warm machine at once.
Result<> check_next_run(const Pass& pass, const Listed& listed);

}  // namespace capacity::reconciling
