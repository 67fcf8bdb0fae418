#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "model/cluster.h"
#include "model/jobs.h"

// Long reads of a ledger that a broker has open, and its pruning. Each call has a connection of its
// own, may be made from any thread, and needs little memory however much the ledger holds.
namespace capacity::history {

struct Period {
  Time from;
  Time to;
};

// One page of what overlaps the period. It leaves out other people's runs where Slurm hides them,
// and the site's prices unless the viewer is an admin. All the pages together are the books as they
// stood when the last was read.
Result<Books> read_page(const std::filesystem::path& ledger, const Viewer& viewer, Period period,
                        Bookmark at);

// Hands over all that overlaps the period, in batches that can each be priced alone.
using BatchVisit = std::function<void(const std::vector<Run>&, std::vector<Stint>)>;
Result<> read_batches(const std::filesystem::path& ledger, Period period, const BatchVisit& visit);

// The changes made in clouds, oldest first.
Result<std::vector<Event>> cloud_changes_since(const std::filesystem::path& ledger, Time from);

// Narrows a period whose bills are final to the part that no other period's bill depends on.
Result<Period> part_not_needed(const std::filesystem::path& ledger, Period billed);
// Deletes some of the events, orders and machines from before `before`, and of the runs and stints
// that lie within `not_needed`. Returns false once there was nothing to delete.
Result<bool> prune(const std::filesystem::path& ledger, Time before, Period not_needed);

}  // namespace capacity::history
