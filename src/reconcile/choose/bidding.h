#pragma once

#include <map>
#include <set>
#include <string>

#include "reconcile/choose/seats.h"
#include "reconcile/need.h"
#include "reconcile/supply/overtaking.h"

namespace capacity::reconciling {

// How a job's bids stand.
struct Race {
  const Choice* won = nullptr;  // This pool has machines for it now.
  bool hopeful = false;         // Some pool has machines in sight.
  bool runs = false;            // It has a bid, or a seat on another's machine.
  std::string obstacle;         // What keeps it from the first pool that it cannot use.
};

// Seeks machines for jobs in pools that they are not in. It lives for one pass, and serves the jobs
// in the order in which it is asked.
class Bidding {
 public:
  // Gives each order and claim of a job with choices the purpose that it now serves.
  Bidding(const View& view, const Scope& scope, const Sourcing& sourcing, const Outlook& outlook,
          Fleet& fleet, const Jobs& jobs, Effects& out);

  // Keeps the job's bids in all its pools but `skipped`. With `may_open` it adds one, once those
  // before it have stalled.
  Race race(const Listed& listed, const Choice* skipped, bool may_open);
  // For a job on its way to `target`: keeps its seat there, and the bids that it has.
  void keep(const Listed& listed, const Choice& target);
  // Finds a seat for a pending job that may not bid yet, in a pool other than `skipped`. It prefers
  // `held`, and then one that could serve it at once. Nothing is ordered.
  Race find_seat(const Listed& listed, const Choice* skipped, const Choice* held);
  // The first pool that would cost the job less, and that its limits allow, or null.
  const Choice* find_cheaper(const Listed& listed, const Choice& present);

  bool has_bid(const Listed& listed) const;
  // Null if the config no longer has that partition.
  Seats* seats_of(const Choice& choice);
  Needs take_needs() { return std::move(needs_); }

 private:
  Purpose purpose_in(const Purpose& purpose, const std::string& pool) const;
  bool is_on(const Purpose& bid) const;
  Result<Need> bid_for(const Listed& listed, const Choice& choice);
  Result<> check_limits(const Listed& listed, const Need& bid, const Choice& choice);
  void count_against_limits(const Need& bid, const Choice& choice);
  Allocation& held_by(Uid user, const Pool& pool);
  void place(Need bid, const Choice& choice, Race& race);

  const View& view_;
  const Scope& scope_;
  const Sourcing& sourcing_;
  const Outlook& outlook_;
  Fleet& fleet_;
  const Jobs& jobs_;
  Effects& out_;
  Needs needs_;
  std::set<Purpose> ordered_;  // The bids that have an open order, or machines.
  std::map<std::pair<const Pool*, Mode>, Seats> seats_;
  std::map<const Pool*, std::map<Uid, Allocation>> held_;  // Only of pools with a cap.
  std::map<std::string, Money> offered_;                   // By account, in this pass.
  std::optional<Queues> queues_;
};

}  // namespace capacity::reconciling
