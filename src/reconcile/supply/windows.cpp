#include <algorithm>

#include "capacity/text.h"
#include "reconcile/pass.h"

// Obtains each window's machines, and keeps node names free for its team.
namespace capacity::reconciling {
namespace {

constexpr Seconds kNamesReservedFor = 365 * kDay;
// A one-off window borrows ordinary names, so it takes them no earlier than it must.
constexpr Seconds kNamesTakenAhead = 1h;

// Free names first, then the last ones, which Slurm hands out last.
std::vector<std::string> choose_names(Pass& pass, const Window& window, const Pool& pool, Mode mode,
                                      const Reservation* existing, std::set<std::string>& taken) {
  std::vector<std::pair<int, std::string>> ranked;
  for (int number = node_count(pool, mode); number >= 1; --number) {
    auto name = node_name(pool, mode, number);
    const auto* node = pass.node(name);
    if (node == nullptr || node->down || node->drain == Node::Drain::kAdmin) continue;
    const bool ours = existing != nullptr && contains(existing->nodes, name);
    if (!ours && taken.contains(name)) continue;
    const int rank = ours                               ? 0
                     : node->power == Node::Power::kOff ? 1
                     : !pass.serving.contains(name)     ? 2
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
void clear_name(Pass& pass, const Window& window, const std::string& name) {
  const auto& jobs = pass.jobs_of(name);
  const bool movable = std::ranges::all_of(jobs, [&](const Job* job) {
    return job->state == Job::State::kWaiting && job->requeueable &&
           !contains(window.accounts, job->account);
  });
  if (jobs.empty() || !movable || pass.serving.contains(name)) return;
  pass.state.nodes[name].dead = pass.now;
  for (const auto* job : jobs) pass.state.jobs[job->id].hurry = true;
}

void reserve_names(Pass& pass, const Window& window, const Pool& pool,
                   std::set<std::string>& taken) {
  if (!window.recurring && pass.now < window.from - window.lead - kNamesTakenAhead) return;
  Reservation wanted{.name = pass.reservation_name("window_", window.name),
                     .accounts = window.accounts,
                     .start = pass.now,
                     .end = pass.now + kNamesReservedFor};
  const auto found = pass.in.cluster->reservations.find(wanted.name);
  const auto* existing = found == pass.in.cluster->reservations.end() ? nullptr : &found->second;
  for (const auto mode : modes_of(pool)) {
    for (auto& name : choose_names(pass, window, pool, mode, existing, taken)) {
      if (window.active(pass.now) && existing != nullptr && contains(existing->nodes, name)) {
        clear_name(pass, window, name);
      }
      wanted.nodes.push_back(std::move(name));
    }
  }
  if (wanted.nodes.empty()) return;
  std::ranges::sort(wanted.nodes);
  std::ranges::sort(wanted.accounts);
  if (existing != nullptr && existing->end > pass.now + kNamesReservedFor / 2) {
    wanted.end = existing->end;
  }
  pass.reservations[wanted.name] = std::move(wanted);
}

void alert_if_short(Pass& pass, const Window& window, const Pool& pool) {
  // With little lead, machines cannot be expected before they have had time to boot.
  const auto expected = std::max(window.from - std::min<Seconds>(window.lead / 2, 15min),
                                 window.from - window.lead + pool.boot_allowance);
  if (pass.now < (window.lead > 0s ? std::min(expected, window.from) : expected)) return;
  const auto ready = std::ranges::count_if(pass.state.machines, [&](const auto& entry) {
    const Machine& machine = entry.second;
    return machine.earmark && machine.earmark->window == window.name &&
           machine.state != Machine::State::kBooting;
  });
  if (ready >= window.machines) return;
  const auto& reason = pass.state.searches[window_purpose(window.name)].reason;
  pass.alert("window-short", "window " + window.name,
             fmt::format("window {} starts at {} and has {} of its {}{}", window.name,
                         format_time(window.from), ready, counted(window.machines, "machine"),
                         reason.empty() ? "" : "; the rest are waited for " + reason),
             window.to - pass.now);
}

}  // namespace

Earmark earmark_for(const Window& window) {
  return {.window = window.name,
          .account = window.accounts.front(),
          .from = window.from,
          .until = window.to};
}

int held_for(const State& state, const Window& window) {
  return static_cast<int>(std::ranges::count_if(state.machines, [&](const auto& entry) {
    return entry.second.earmark && entry.second.earmark->window == window.name;
  }));
}

void plan_windows(Pass& pass) {
  if (pass.in.windows.empty()) return;
  std::set<std::string> taken;
  const auto fences = pass.reservation_name("fence_", "");
  for (const auto& [name, reservation] : pass.in.cluster->reservations) {
    if (name.starts_with(fences)) continue;
    taken.insert(reservation.nodes.begin(), reservation.nodes.end());
  }
  for (const auto& window : pass.in.windows) {
    const auto* pool = find_pool(pass.config, window.pool);
    if (pool == nullptr) continue;
    reserve_names(pass, window, *pool, taken);
    if (!window.active(pass.now)) continue;
    alert_if_short(pass, window, *pool);
    const int missing = window.machines - held_for(pass.state, window);
    if (missing <= 0) continue;
    auto sources = window.sources;
    std::erase_if(sources, [&](const auto& name) { return find_source(*pool, name) == nullptr; });
    pass.needs.push_back({.purpose = window_purpose(window.name),
                          .pool = pool,
                          .count = missing,
                          .limit = std::max(window.to - pass.now - lease_needed(*pool, 0s), 0s),
                          .sources = std::move(sources),
                          .window = &window});
  }
}

}  // namespace capacity::reconciling
