#include "reconcile/choose/choosing.h"

#include <algorithm>
#include <tuple>

#include "capacity/text.h"
#include "model/choosing.h"
#include "reconcile/admit/moves.h"
#include "reconcile/choose/bidding.h"
#include "reconcile/choose/eligibility.h"
#include "reconcile/observe/failures.h"

namespace capacity::reconciling {
namespace {

// A job that Slurm has not allocated by then is kept out by something that we cannot see.
constexpr Seconds kTimeToBeTaken = 3min;
// Slurm gets a round of its scheduler before a pending job is taken to be in a full pool.
constexpr Seconds kSchedulersRound = 5s;
// So long a job stays where it was sent, however soon the cloud says no.
constexpr Seconds kShortestVisit = 10s;

// The choice that the job is in, or has been offered.
const Choice* present_choice(const Listed& listed) {
  if (!listed.partition) return nullptr;
  const auto* choice = find_choice(*listed.memory->tag, listed.partition->pool->name);
  return choice != nullptr && choice->mode == listed.partition->mode ? choice : nullptr;
}

// A job that has been resized, or moved by hand, is no longer what its other pools were quoted for.
bool is_as_quoted(const Listed& listed) {
  if (listed.state == Job::State::kPending && bursts(*listed.memory)) return true;
  const auto* choice = present_choice(listed);
  if (choice == nullptr) return false;
  const Job& job = *listed.job;
  return !listed.memory->quote &&
         (!job.allocated() ||
          (std::ssize(job.nodes) == choice->size.machines && job.gpus <= choice->size.gpus));
}

// One job's turn. It works on a copy of what is remembered.
struct Chooser {
  const View& view;
  const Sourcing& sourcing;
  const Fleet& fleet;
  Jobs& jobs;
  Bidding& bidding;
  Effects& out;
  const Listed& listed;
  Choosing& choosing;

  const Job& job = *listed.job;
  const JobMemory& memory = *listed.memory;
  const Tag& tag = *memory.tag;
  const Choice* const present = present_choice(listed);
  const bool is_burst = bursts(memory);
  bool is_engaged = false;  // Its other pools must hear of whatever happens to it.

  const Choice* target() const { return find_choice(tag, choosing.target); }

  void aim_at(const Choice* choice) {
    const auto pool = choice == nullptr ? "" : choice->pool;
    if (pool == choosing.target) return;
    choosing.target = pool;
    choosing.since = view.now;
  }

  bool has_machines_in(const Choice& choice) const {
    return !fleet.claimed_by(bid_purpose(job.id, choice.pool)).empty();
  }

  Race race(const Choice* skipped, bool may_open) {
    for (const auto& choice : tag.choices) {
      if (sourcing.searches.get(bid_purpose(job.id, choice.pool)).failed_boots >= kMostFailedBoots)
        choosing.declined.insert(choice.pool);
    }
    auto race = bidding.race(listed, skipped, may_open);
    is_engaged = is_engaged || race.runs;
    return race;
  }

  // --max-wait ends the burst, and not the job.
  bool gives_up_burst() {
    if (!is_burst || !tag.max_wait || !choosing.first_tried) return false;
    out.wake_at(*choosing.first_tried + *tag.max_wait);
    const auto has_machines = [&](const Choice& choice) { return has_machines_in(choice); };
    if (view.now < *choosing.first_tried + *tag.max_wait ||
        std::ranges::any_of(tag.choices, has_machines))
      return false;
    choosing.given_up =
        "no machine came within its --max-wait of " + format_duration(*tag.max_wait);
    return true;
  }

  void go_back(const std::string& words) {
    if (!is_burst) aim_at(find_choice(tag, choosing.home));
    send_back(jobs, out, job, is_burst ? Move::Cause::kToSite : Move::Cause::kOtherPool, words);
  }

  void keep_while_leaving() {
    const auto cause = memory.move->cause;
    if (cause == Move::Cause::kOtherPool && target() != nullptr) {
      bidding.keep(listed, *target());
    } else if (!job.held && choosing.given_up.empty()) {
      // A job that comes back from a warm node opens a bid, which takes over the node's order.
      race(cause == Move::Cause::kToSite ? nullptr : present, cause == Move::Cause::kToSite);
    }
    is_engaged = true;
  }

  // `need` is null unless the job has been admitted, and has no machines yet.
  void attend_waiting(const Need* need) {
    if (is_being_taken_back(job, memory)) {
      if (is_burst && !choosing.first_tried) choosing.first_tried = view.now;
      return keep_while_leaving();
    }
    aim_at(nullptr);
    if (choosing.home == present->pool || find_choice(tag, choosing.home) == nullptr ||
        choosing.declined.contains(choosing.home))
      choosing.home.clear();
    const bool is_away = is_burst || !choosing.home.empty();
    if (is_away && !choosing.first_tried) choosing.first_tried = view.now;
    if (need == nullptr || !can_take_back(job) || !fleet.claimed_by(need->purpose).empty()) return;
    if (is_burst && (gives_up_burst() || tag.burst->after.never()))
      return go_back(bar_to_burst(view, listed, choosing));

    const Search& search = sourcing.searches.get(need->purpose);
    // A deadline is a wish to wait for the cheapest source, for as long as that is safe.
    const Time stalls =
        std::max(stalls_at(search), need->last_call == Time::max() ? Time{} : need->last_call);
    if (stalls != Time::max()) out.wake_at(stalls);
    const auto bids = race(present, view.now >= stalls);
    if (bids.won != nullptr) {
      aim_at(bids.won);
      choosing.home.clear();
      send_back(
          jobs, out, job, Move::Cause::kOtherPool,
          fmt::format("it only waited, and pool {} had machines for it first", bids.won->pool));
    } else if (is_away && view.now >= stalls && !bids.hopeful) {
      const Time leaves = listed.run->allocated + kShortestVisit;
      out.wake_at(leaves);
      if (view.now >= leaves) go_back("it was still waiting " + describe(search.wait));
    }
  }

  // Gives up a target that Slurm has not let the job have.
  void review_target() {
    const auto* sought = target();
    if (sought == nullptr) return;
    const Time overdue = std::max({choosing.since, job.submit, view.in.up_since}) + kTimeToBeTaken;
    out.wake_at(overdue);
    if (view.now < overdue) return;
    const bool is_first = sought == &tag.choices.front();
    const bool is_shut_out = !is_burst && !job.runnable && !is_first;
    aim_at(nullptr);
    if (sought == present && !has_machines_in(*sought) && !is_shut_out) return;
    choosing.declined.insert(sought->pool);
    out.log("", job_purpose(job.id), "Slurm did not allocate it in pool " + sought->pool);
    if (!is_burst && !is_first) aim_at(&tag.choices.front());
  }

  // A job is not eligible for a moment after its requeue.
  bool is_in_line() const {
    return job.runnable || memory.move ||
           (job.restarts > 0 && view.now < job.submit + kTimeToBeTaken);
  }

  // Whether a pending job has no more reason to hold on to the pool that it was sent to. What is
  // left of an array stays pending there, and may find that pool full too.
  bool has_arrived() const {
    if (present->pool == choosing.home) return true;
    return job.in_array && !has_machines_in(*present) &&
           !bidding.seats_of(*present)->best_for(present->size, job.limit);
  }

  void attend_in_pool() {
    if (target() != nullptr && present == target() && has_arrived()) aim_at(nullptr);
    if (target() != nullptr) return bidding.keep(listed, *target());
    if (present == nullptr || !is_in_line()) return;
    auto* seats = job.runnable ? bidding.seats_of(*present) : nullptr;
    const Time settled = std::max(job.submit, job.begin) + kSchedulersRound;
    if (seats != nullptr) out.wake_at(settled);
    const bool is_crowded_out = seats != nullptr && view.now >= settled && seats->overflows();
    if (choosing.first_tried || bidding.has_bid(listed)) {
      aim_at(race(present, is_crowded_out).won);
      if (target() != nullptr) choosing.home.clear();
    } else if (is_crowded_out) {
      aim_at(bidding.find_seat(listed, present, nullptr).won);
      if (target() != nullptr && choosing.home.empty()) choosing.home = present->pool;
    }
    if (target() != nullptr && is_crowded_out) seats->note_one_leaves();
  }

  // An offer can itself change Slurm's reason and the start that it expects, and is kept even so.
  bool is_due() const {
    const bool is_fixed = choosing.due && tag.burst->after.kind == BurstAfter::Kind::kTime;
    return choosing.due.value_or(Time::max()) <= view.now || (target() != nullptr && !is_fixed);
  }

  void attend_at_site() {
    if (target() == nullptr) gives_up_burst();
    choosing.obstacle = bar_to_burst(view, listed, choosing);
    if (!choosing.obstacle.empty()) return aim_at(nullptr);
    if (choosing.first_tried && target() != nullptr) return bidding.keep(listed, *target());
    Race found;
    if (choosing.first_tried) {
      if (is_in_line()) found = race(nullptr, true);
    } else if (is_due()) {
      found = bidding.find_seat(listed, nullptr, target());
    }
    aim_at(found.won);
    if (found.won == nullptr && !found.runs) choosing.obstacle = found.obstacle;
  }

  void relocate() {
    const auto* wanted = target();
    if (wanted != nullptr ? wanted == present : !(is_burst && listed.partition)) return;
    out.relocating.insert(job.id);
    // Slurm looks for a job's resources under its partition until it has let go of them.
    if (job.slurm_state == "COMPLETING") return;
    if (wanted != nullptr && !listed.partition && limit_in_pool(tag, job.limit) < job.limit) {
      return out.act(UpdateJob{job.id, Change::kLimitInMinutes,
                               static_cast<std::uint32_t>(tag.burst->limit / 1min)});
    }
    Relocate action{job.id, site_of(memory)};
    if (wanted != nullptr) {
      action.partitions += action.partitions.empty() ? "" : ",";
      action.partitions += partition_name(*find_pool(view.config, wanted->pool), wanted->mode);
      action.layout = wanted->layout;
    }
    action.shares = tag.shares && listed.partition && listed.partition->mode == Mode::kExclusive;
    out.act(std::move(action));
  }

  // The budgets release a job once it fits where it is.
  void attend_held() {
    const bool lacks_money = !is_burst && present != nullptr && memory.hold &&
                             memory.hold->over_budget && memory.hold->seen;
    aim_at(lacks_money ? bidding.find_cheaper(listed, *present) : nullptr);
    if (lacks_money) jobs.memory.set(job.id, &JobMemory::size, std::optional(present->size));
  }

  void attend_pending() {
    if (target() == nullptr || bidding.seats_of(*target()) == nullptr) aim_at(nullptr);
    if (job.held || memory.hold) {
      attend_held();
    } else {
      review_target();
      is_burst ? attend_at_site() : attend_in_pool();
    }
    relocate();
  }
};

bool is_covered(const Scope& scope, const View& view, const Tag& tag) {
  return std::ranges::all_of(tag.choices, [&](const Choice& choice) {
    return scope.covers(choice.pool) || find_pool(view.config, choice.pool) == nullptr;
  });
}

// If it is requeued, a job that has burst may go straight back to its pool, and one that the site's
// nodes have started waits for them anew.
Choosing after_start(const Listed& listed) {
  const Choosing& before = listed.memory->choosing;
  Choosing after{.site = before.site, .given_up = before.given_up};
  if (!bursts(*listed.memory) || present_choice(listed) == nullptr) return after;
  after.target = listed.partition->pool->name;
  after.waited = listed.memory->tag->burst->after.time;
  return after;
}

// Returns whether the job has a say in this pass.
bool follow(const View& view, const Scope& scope, const Listed& listed, Jobs& jobs, Effects& out) {
  const JobMemory& memory = *listed.memory;
  if (listed.state == Job::State::kEnded) return false;
  Choosing choosing = memory.choosing;
  if (listed.state == Job::State::kPending) {
    note_site(view, listed, choosing);
    if (memory.tag->burst) count_eligible_time(view, listed, choosing, out);
  } else if (listed.state == Job::State::kRunning) {
    choosing = after_start(listed);
  }
  jobs.memory.set(listed.id, &JobMemory::choosing, std::move(choosing));
  const bool waits =
      listed.state == Job::State::kWaiting && listed.run != nullptr && listed.partition;
  if ((!waits && listed.state != Job::State::kPending) || !is_as_quoted(listed)) return false;
  // Whoever gives out a pool's seats must know of all its bids.
  if (is_covered(scope, view, *memory.tag)) return true;
  if (waits || memory.choosing.due.value_or(Time::max()) <= view.now) out.wake_at(view.now + 1s);
  return false;
}

}  // namespace

void choose_pools(const View& view, const Scope& scope, const Sourcing& sourcing,
                  const Outlook& outlook, Fleet& fleet, Jobs& jobs, Needs& needs, Effects& out) {
  std::vector<const Listed*> choosers;
  for (const auto& listed : scope.jobs) {
    if (listed.memory != nullptr && has_choices(*listed.memory) &&
        follow(view, scope, listed, jobs, out))
      choosers.push_back(&listed);
  }
  if (choosers.empty()) return;
  std::map<JobId, const Need*> own_needs;
  for (const auto& need : needs) {
    for (const auto* job : need.jobs) own_needs[job->id] = &need;
  }
  Bidding bidding(view, scope, sourcing, outlook, fleet, jobs, out);
  // Seats go to those on their way first, then to those that have bids, and then by priority.
  const auto turn_of = [&](const Listed* listed) {
    const Choosing& choosing = listed->memory->choosing;
    const bool is_only_offered = bursts(*listed->memory) && !choosing.first_tried;
    return std::tuple(!choosing.target.empty() && !is_only_offered, bidding.has_bid(*listed),
                      !is_only_offered, !choosing.target.empty(), listed->job->priority);
  };
  std::vector<std::pair<decltype(turn_of(nullptr)), const Listed*>> turns;
  turns.reserve(choosers.size());
  for (const auto* listed : choosers) turns.emplace_back(turn_of(listed), listed);
  std::ranges::stable_sort(turns, std::greater{}, [](const auto& turn) { return turn.first; });

  for (const auto& [turn, listed] : turns) {
    Choosing choosing = listed->memory->choosing;
    Chooser chooser{view, sourcing, fleet, jobs, bidding, out, *listed, choosing};
    if (listed->state == Job::State::kPending) {
      chooser.attend_pending();
    } else {
      const auto need = own_needs.find(listed->id);
      chooser.attend_waiting(need == own_needs.end() ? nullptr : need->second);
    }
    if (chooser.is_engaged || !choosing.target.empty() || listed->state == Job::State::kWaiting) {
      for (const auto& choice : chooser.tag.choices)
        jobs.looking_ahead[listed->id].insert(choice.pool);
    }
    jobs.memory.set(listed->id, &JobMemory::choosing, std::move(choosing));
  }
  std::ranges::move(bidding.take_needs(), std::back_inserter(needs));
}

}  // namespace capacity::reconciling
