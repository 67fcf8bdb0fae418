#include "reconcile/choose/seats.h"

#include <algorithm>

#include "model/charges.h"
#include "model/choosing.h"
#include "reconcile/admit/moves.h"

namespace capacity::reconciling {
namespace {

// A cloud's queue takes a moment even when it has machines. A job that bid elsewhere at once would
// often buy two.
constexpr Seconds kHeadStart = 1min;
// Room, or a source's turn, often comes within a pass or two.
constexpr Seconds kMomentToSettle = 3s;

}  // namespace

Time stalls_at(const Search& search) {
  using enum Wait::Kind;
  const Wait& wait = search.wait;
  if (!wait || wait.kind == kBoot || wait.kind == kCheck || wait.kind == kHandOver)
    return Time::max();
  const auto has_cause = [](const Wait::Place& place) { return place.cause.has_value(); };
  return search.since +
         (std::ranges::all_of(wait.places, has_cause) ? kMomentToSettle : kHeadStart);
}

Seats::Seats(const View& view, const Fleet& fleet, const Sourcing& sourcing, const Jobs& jobs,
             const Effects& out, const Partition& partition)
    : partition_(partition) {
  const auto& [pool, mode] = partition;
  const auto* set = warm_set(*pool, mode);
  int occupied = 0;
  for (int number = 1; number <= node_count(*pool, mode); ++number) {
    const auto name = node_name(*pool, mode, number);
    const auto* node = view.slurm.node(name);
    const auto* machine = set == nullptr ? nullptr : fleet.serving(name);
    const auto whole = whole_machines(*pool, 1).parts;
    Berth berth{Kind::kComing, whole, Seconds::max()};
    for (const auto* job : view.slurm.jobs_on(name)) {
      if (!is_being_taken_back(*job, jobs.memory.get(job->id)))
        berth.parts -= std::clamp<std::int64_t>(parts_of(allocation_of(*job)), 1, whole);
    }
    const bool is_out = node != nullptr && node->drain == Node::Drain::kAdmin;
    if (machine == nullptr && berth.parts == whole) {
      empty_ += is_out ? 0 : 1;
      continue;
    }
    ++occupied;
    if (set == nullptr || node == nullptr || node->drain != Node::Drain::kNone || node->closing ||
        out.is_leaving(name) || (machine != nullptr && (machine->retiring || machine->earmark)))
      continue;
    if (machine != nullptr) {
      berth.longest = machine->lease_end - pool->margin - view.now;
      if (node->up()) berth.kind = Kind::kReady;
    } else if (view.now >= stalls_at(sourcing.searches.get(node_purpose(name)))) {
      berth.kind = Kind::kAwaited;
    }
    berths_.push_back(berth);
  }
  if (set != nullptr) empty_ = std::min(empty_, set->max_machines - occupied);
  seat_own_jobs(view, jobs);
}

// Those that the broker has sent here take their seats later.
void Seats::seat_own_jobs(const View& view, const Jobs& jobs) {
  for (const auto& listed : pending_jobs(view, jobs, *partition_.pool)) {
    const Job& job = *listed.job;
    const JobMemory& memory = jobs.memory.get(job.id);
    if (!job.runnable || listed.partition->mode != partition_.mode || bursts(memory) ||
        !memory.choosing.target.empty())
      continue;
    const auto* choice = memory.tag ? find_choice(*memory.tag, partition_.pool->name) : nullptr;
    const auto size = choice != nullptr ? choice->size : Allocation{job.node_count, 1, 1};
    const auto kind = overflows() ? std::nullopt : best_for(size, job.limit);
    if (!kind || !take(*kind, size, job.limit)) ++overflow_;
  }
  if (!overflows()) return;
  empty_ = 0;
  berths_.clear();
}

std::int64_t Seats::parts_of(const Allocation& size) const {
  return share_of(*partition_.pool, partition_.mode, size).parts;
}

bool Seats::holds(const Berth& berth, const Allocation& size, Seconds limit) const {
  return parts_of(size) <= berth.parts && limit <= berth.longest;
}

std::optional<Seats::Kind> Seats::best_for(const Allocation& size, Seconds limit) const {
  auto best = size.machines <= empty_ ? std::optional(Kind::kEmpty) : std::nullopt;
  for (const auto& berth : berths_) {
    if (holds(berth, size, limit)) best = std::min(best.value_or(berth.kind), berth.kind);
  }
  return best;
}

bool Seats::take(Kind kind, const Allocation& size, Seconds limit, Kind becomes) {
  if (kind == Kind::kEmpty) {
    if (size.machines > empty_) return false;
    empty_ -= size.machines;
    const auto left = whole_machines(*partition_.pool, 1).parts - parts_of(size);
    if (left > 0) berths_.push_back({becomes, left, Seconds::max()});
    return true;
  }
  const auto berth = std::ranges::find_if(
      berths_, [&](const Berth& one) { return one.kind == kind && holds(one, size, limit); });
  if (berth == berths_.end()) return false;
  berth->parts -= parts_of(size);
  return true;
}

}  // namespace capacity::reconciling
