#pragma once

#include <string>
#include <vector>

#include "reconcile/scope.h"

// Checks a job against what it asked for and was quoted. Anyone may have changed the job, or the
// config, since it was submitted. Each refusal completes the sentence "Job 42 is held: ...".
namespace capacity::reconciling {

// The job's tag, for the partition that it is in. A job with no tag takes what that has.
Tag tag_of(const Listed& listed);

// The sources that can serve the job, in the order to try them. Never empty.
Result<std::vector<std::string>> allowed_sources(const Listed& listed, const Tag& tag);

// False if every one of the sources is a reservation of fewer machines.
bool has_room_for(const View& view, const Sourcing& sourcing,
                  const std::vector<std::string>& sources, int machines);
// Refuses a waiting job that is too large for them, once one has refused an order.
Result<> check_reservations(const View& view, const Sourcing& sourcing, const Job& job,
                            const std::vector<std::string>& sources);

// A new quote, if Slurm has given the job more than its own quote counted, or it has a dearer
// account or QOS.
std::optional<Quote> dearer_quote(const View& view, const Listed& listed,
                                  const std::vector<std::string>& sources);

// Drops the preemptible sources on which one more loss could take a resumable job past its quote.
// If that would leave none, it returns a new quote instead.
std::optional<Quote> keep_losses_within_quote(const View& view, const Listed& listed,
                                              std::vector<std::string>& sources);

// Drops the sources on which this run could take its family past --max-cost, and returns the most
// that it can cost on the others. `others` is what the family's other runs have cost, or may yet.
Result<Money> apply_max_cost(const View& view, const Listed& listed, Money others,
                             std::vector<std::string>& sources);
// The same question for a pending job, whose next run may start on a warm machine at once.
Result<> check_next_run(const View& view, const Jobs& jobs, const Listed& listed);

}  // namespace capacity::reconciling
