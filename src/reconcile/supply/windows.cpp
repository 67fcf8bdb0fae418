#include "reconcile/supply/windows.h"

#include <algorithm>

#include "capacity/text.h"
#include "reconcile/admit/moves.h"

namespace capacity::reconciling {
namespace {

constexpr Seconds kNamesReservedFor = 365 * kDay;
// A one-off window borrows ordinary names, so it takes them no earlier than it must.
constexpr Seconds kNamesTakenAhead = 1h;

struct WindowPlanner {
  const View& view;
  const Fleet& fleet;
  const Sourcing& sourcing;
  Jobs& jobs;
  Effects& out;
  std::set<std::string> taken;  // The names that some reservation has, fences apart.

  // Free names come first, and of those the last ones, which Slurm hands out last.
  std::vector<std::string> choose_names(const Window& window, const Pool& pool, Mode mode,
                                        const Reservation* existing) {
    std::vector<std::pair<int, std::string>> ranked;
    for (int number = node_count(pool, mode); number >= 1; --number) {
      auto name = node_name(pool, mode, number);
      const auto* node = view.slurm.node(name);
      if (node == nullptr || node->down || node->drain == Node::Drain::kAdmin) continue;
      const bool ours = existing != nullptr && contains(existing->nodes, name);
      if (!ours && taken.contains(name)) continue;
      const int rank = ours                               ? 0
                       : node->power == Node::Power::kOff ? 1
                       : fleet.serving(name) == nullptr   ? 2
                                                          : 3;
      ranked.emplace_back(rank, std::move(name));
    }
    std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
    ranked.resize(std::min(ranked.size(), static_cast<std::size_t>(window.machines)));
    std::vector<std::string> names;
    for (auto& [rank, name] : ranked) {
      taken.insert(name);
      names.push_back(std::move(name));
    }
    return names;
  }

  // Others' jobs that only wait on the team's names go back to Slurm's queue, if that ends none.
  void clear_name(const Window& window, const std::string& name) {
    const auto& others = view.slurm.jobs_on(name);
    const bool movable = std::ranges::all_of(others, [&](const Job* job) {
      return job->state == Job::State::kWaiting && can_take_back(*job) &&
             !contains(window.accounts, job->account);
    });
    if (others.empty() || !movable || fleet.serving(name) != nullptr) return;
    for (const auto* job : others) {
      jobs.runs.edit(jobs.runs.all().at(job->run())).record.evidence =
          "it only waited, and gave its nodes to window " + window.name;
      take_back(jobs, *job, Move::Cause::kWindow);
    }
  }

  void reserve_names(const Window& window, const Pool& pool) {
    if (!window.recurring && view.now < window.from - window.lead - kNamesTakenAhead) return;
    Reservation wanted{.name = view.reservation_name("window_", window.name),
                       .accounts = window.accounts,
                       .start = view.now,
                       .end = view.now + kNamesReservedFor};
    const auto found = view.slurm.cluster().reservations.find(wanted.name);
    const auto* existing =
        found == view.slurm.cluster().reservations.end() ? nullptr : &found->second;
    for (const auto mode : modes_of(pool)) {
      for (auto& name : choose_names(window, pool, mode, existing)) {
        if (window.active(view.now) && existing != nullptr && contains(existing->nodes, name)) {
          clear_name(window, name);
        }
        wanted.nodes.push_back(std::move(name));
      }
    }
    if (wanted.nodes.empty()) return;
    std::ranges::sort(wanted.nodes);
    std::ranges::sort(wanted.accounts);
    if (existing != nullptr && existing->end > view.now + kNamesReservedFor / 2) {
      wanted.end = existing->end;
    }
    out.reservations[wanted.name] = std::move(wanted);
  }

  void alert_if_short(const Window& window, const Pool& pool) {
    // With little lead, machines cannot be expected before they have had time to boot.
    const auto expected = std::max(window.from - std::min<Seconds>(window.lead / 2, 15min),
                                   window.from - window.lead + pool.boot_allowance);
    if (view.now < (window.lead > 0s ? std::min(expected, window.from) : expected)) return;
    const auto ready = std::ranges::count_if(
        fleet.earmarked(window.name),
        [](const Machine* machine) { return machine->state != Machine::State::kBooting; });
    if (ready >= window.machines) return;
    const auto reason = describe(sourcing.searches.get(window_purpose(window.name)).wait);
    out.alert("window-short", "window " + window.name,
              fmt::format("window {} starts at {} and has {} of its {}{}", window.name,
                          format_time(window.from), ready, counted(window.machines, "machine"),
                          reason.empty() ? "" : "; the rest are waited for " + reason),
              window.to - view.now);
  }
};

}  // namespace

Earmark earmark_for(const Window& window) {
  return {.window = window.name,
          .account = window.accounts.front(),
          .from = window.from,
          .until = window.to};
}

void plan_windows(const View& view, const Scope& scope, const Fleet& fleet,
                  const Sourcing& sourcing, Jobs& jobs, Needs& needs, Effects& out) {
  const auto is_covered = [&](const Window& window) { return scope.covers(window.pool); };
  if (std::ranges::none_of(view.in.windows, is_covered)) return;
  WindowPlanner planner{view, fleet, sourcing, jobs, out};
  const auto fences = view.reservation_name("fence_");
  for (const auto& [name, reservation] : view.slurm.cluster().reservations) {
    if (!name.starts_with(fences))
      planner.taken.insert(reservation.nodes.begin(), reservation.nodes.end());
  }
  for (const auto& window : view.in.windows) {
    const auto* pool = find_pool(view.config, window.pool);
    if (pool == nullptr || !is_covered(window)) continue;
    planner.reserve_names(window, *pool);
    if (!window.active(view.now)) continue;
    planner.alert_if_short(window, *pool);
    const int missing = window.machines - static_cast<int>(fleet.earmarked(window.name).size());
    if (missing <= 0) continue;
    auto sources = window.sources;
    std::erase_if(sources, [&](const auto& name) { return find_source(*pool, name) == nullptr; });
    needs.push_back({.kind = Need::Kind::kWindow,
                     .purpose = window_purpose(window.name),
                     .pool = pool,
                     .count = missing,
                     .limit = std::max(window.to - view.now - lease_needed(*pool, 0s), 0s),
                     .sources = std::move(sources),
                     .window = &window});
  }
}

}  // namespace capacity::reconciling
