#include "reconcile/supply/supply.h"

#include <algorithm>

#include "reconcile/releases.h"
#include "reconcile/supply/joining.h"
#include "reconcile/supply/ordering.h"
#include "reconcile/supply/orphans.h"
#include "reconcile/supply/overtaking.h"
#include "reconcile/supply/spares.h"
#include "reconcile/supply/standby.h"
#include "reconcile/supply/windows.h"

namespace capacity::reconciling {
namespace {

struct Supply {
  const View& view;
  const Scope& scope;
  const Needs& needs;
  State& state;
  Effects& out;
  Fleet& fleet = state.fleet;
  Sourcing& sourcing = state.sourcing;

  std::set<Purpose> wanted;        // The purposes of all the needs.
  std::set<Purpose> seeking;       // Of those, the ones that still want their orders.
  std::vector<const Need*> unmet;  // The needs that only an order can help, the most urgent first.
  std::set<JobId> incomplete;      // The heterogeneous jobs with a component that is not ready.
  std::set<JobId> queueing;        // Of those, the ones with a component that never had machines.

  void start_search(const Need& need) {
    wanted.insert(need.purpose);
    Runs& runs = state.jobs.runs;
    if (sourcing.searches.get(need.purpose).since == Time{}) {
      auto& search = sourcing.searches.edit(need.purpose);
      search.since = view.now;
      // A run searches again if its machine fails while it joins.
      if (need.for_jobs()) search.attempts = runs.all().at(need.jobs.front()->run()).attempts;
    }
    const auto& attempts = sourcing.searches.at(need.purpose).attempts;
    for (const auto* job : need.jobs) {
      const Run& run = runs.all().at(job->run());
      if (run.attempts != attempts) runs.edit(run).attempts = attempts;
    }
  }

  // Failed boots are counted for as long as the window or node that they were for is wanted.
  bool is_over(const Purpose& purpose) const {
    if (wanted.contains(purpose)) return false;
    if (purpose.kind == Purpose::Kind::kWindow) {
      const auto* window = view.window(purpose.name);
      return window == nullptr || !window->active(view.now);
    }
    if (purpose.kind != Purpose::Kind::kNode) return true;
    const auto* machine = fleet.serving(purpose.name);
    return (machine == nullptr || machine->registered) &&
           !state.nodes.memory.get(purpose.name).dead;
  }

  void end_searches() {
    auto& searches = sourcing.searches;
    if (scope.sweep)
      return searches.erase_if(
          [&](const Purpose& purpose, const Search&) { return is_over(purpose); });
    const auto end = [&](const Purpose& purpose) {
      if (is_over(purpose)) searches.erase(purpose);
    };
    for (const auto& listed : scope.jobs) {
      end(job_purpose(listed.id));
      if (listed.memory == nullptr || !listed.memory->tag) continue;
      for (const auto& choice : listed.memory->tag->choices)
        end(bid_purpose(listed.id, choice.pool));
    }
    for (const auto& listed : scope.nodes) end(node_purpose(listed.name));
    for (const auto* pool : scope.pools) end(standby_purpose(pool->name));
  }

  void match(const Need& need, Spares& spares, const Standby& standby) {
    const bool for_standby = need.kind == Need::Kind::kStandby;
    if (for_standby && !standby.lacks_machine(*need.pool, spares.left_in(*need.pool), unmet))
      return;
    if (for_standby || !spares.claim_for(need)) unmet.push_back(&need);
    const Machines& set = spares.claimed_by(need);
    if (set.empty()) seeking.insert(need.purpose);
    if (!need.for_jobs() || !need.jobs.front()->heterogeneous) return;
    if (!all_ready(set)) incomplete.insert(need.jobs.front()->family);
    if (set.empty() && !sourcing.searches.at(need.purpose).outwaited)
      queueing.insert(need.jobs.front()->family);
  }

  void review(const Order& order) {
    const bool is_sought = seeking.contains(order.purpose);
    if (!is_sought && wanted.contains(order.purpose)) {
      withdraw(fleet, sourcing, out, order, "other machines came first");
    } else if (is_sought == order.orphaned.has_value()) {
      fleet.update(order, [&](Order& next) {
        next.orphaned = is_sought ? std::nullopt : std::optional(view.now);
      });
    }
  }

  void deliver(const Need& need, const Machines& set) {
    Wait wait{Wait::Kind::kBoot, set.front()->stint.source, need.count};
    if (need.for_window()) {
      for (const auto* machine : set) {
        fleet.update(*machine, [&](Machine& next) {
          next.earmark = earmark_for(*need.window);
          next.claim.reset();
        });
      }
    } else if (need.kind == Need::Kind::kNext) {
      const bool is_ready = all_ready(set);
      for (const auto* machine : set) {
        if (is_ready && !machine->overlaps)
          fleet.update(*machine, [&](Machine& next) {
            next.overlaps = true;
            next.since = view.now;
          });
      }
    } else if (need.kind != Need::Kind::kBid && all_ready(set)) {
      const auto overlap = set.front()->overlaps ? view.now - set.front()->since : 0s;
      const bool may_start = !need.for_jobs() || !incomplete.contains(need.jobs.front()->family);
      wait = {may_start ? Wait::Kind::kNothing : Wait::Kind::kSiblings};
      join_nodes(view, state.nodes, need, set, may_start, fleet, sourcing, out);
      if (overlap > 0s && need.for_jobs() && set.front()->serves())
        state.jobs.memory.edit(need.jobs.front()->id).overlap += overlap;
    } else if (std::ranges::any_of(set,
                                   [](const Machine* one) { return one->health.wanted() > 0; })) {
      wait = {Wait::Kind::kCheck};
    }
    sourcing.searches.set(need.purpose, &Search::tried, std::set<std::string>());
    sourcing.searches.set(need.purpose, &Search::wait, std::move(wait));
  }

  // A component whose machines ran out of lease orders no more until the others have had theirs.
  bool waits_for_siblings(const Need& need) {
    if (!need.for_jobs() || !queueing.contains(need.jobs.front()->family) ||
        !sourcing.searches.at(need.purpose).outwaited)
      return false;
    sourcing.searches.set(need.purpose, &Search::wait, Wait{Wait::Kind::kSiblings});
    return true;
  }

  void release_unwanted(const Machines& left, const std::set<const Machine*>& standing_by,
                        Orphans& orphans) {
    for (const auto* machine : left) {
      if (machine->serves() || standing_by.contains(machine)) continue;
      if (machine->earmark && view.now < machine->lease_end && !view.is_draining(*machine))
        continue;
      if (!orphans.awaits_job(*machine)) release(fleet, out, *machine, "nothing needs it");
    }
  }

  void withdraw_orphans(Orphans& orphans) {
    for (const auto* order : scope.open_orders(fleet)) {
      if (!order->orphaned) continue;
      const auto* pause = pause_of(view.paused, order->pool);
      if ((pause != nullptr && pause->cancels_orders) || !orphans.awaits_job(*order))
        withdraw(fleet, sourcing, out, *order, "no longer needed");
    }
  }

  void run() {
    for (const auto& need : needs) start_search(need);
    end_searches();

    Spares spares(view, scope, needs, fleet, state.jobs, sourcing, out);
    Standby standby(view, sourcing, fleet, out);
    for (const auto& need : needs) match(need, spares, standby);
    for (const auto* order : scope.open_orders(fleet)) {
      if (!order->stray()) review(*order);
    }
    for (const auto& need : needs) {
      if (const auto& set = spares.claimed_by(need); !set.empty()) deliver(need, set);
    }
    std::erase_if(unmet, [&](const Need* need) { return waits_for_siblings(*need); });

    Orphans orphans(view, scope, fleet, state.jobs);
    for (const auto* pool : scope.pools) {
      const auto left = spares.left_in(*pool);
      release_unwanted(left, standby.hold(*pool, left, unmet), orphans);
    }

    const Queues queues(view, scope, fleet, sourcing);
    place_orders(view, scope, needs, unmet, queues, state, out);
    withdraw_orphans(orphans);
    if (scope.sweep) let_jobs_overtake(view, scope, sourcing, queues, unmet, state.jobs, out);
  }
};

}  // namespace

void supply_needs(const View& view, const Scope& scope, const Needs& needs, State& state,
                  Effects& out) {
  Supply{view, scope, needs, state, out}.run();
}

}  // namespace capacity::reconciling
