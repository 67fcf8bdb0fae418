#include "views/views.h"

#include <algorithm>
#include <array>
#include <set>

#include "capacity/text.h"
#include "model/amend.h"
#include "reconcile/pass.h"

namespace capacity {
namespace {

std::string problem_of(const State& state, const std::string& source, Time now) {
  const auto found = state.sources.find(source);
  if (found == state.sources.end()) return "";
  const SourceState& health = found->second;
  if (!health.cannot_release.empty()) return health.cannot_release;
  if (health.paused_until > now) {
    return fmt::format("paused until {}, as {}", format_time(health.paused_until),
                       health.pause_reason);
  }
  if (!health.error.empty()) return health.error;
  for (const auto& [zone, rest] : health.rests) {
    if (rest.until > now)
      return zone.empty() ? rest.reason : fmt::format("{}: {}", zone, rest.reason);
  }
  return health.failed_boot.empty() ? "" : "its last boot failed: " + health.failed_boot;
}

std::string purpose_of(const Machine& machine, const Viewer& viewer) {
  if (machine.run) return job_purpose(machine.run->job).value;
  if (machine.claim) return machine.claim->value;
  if (!machine.earmark && machine.node.empty()) return machine.usable() ? "the next job" : "";
  if (!machine.earmark) return std::string(mode_name(machine.mode));
  const Earmark& earmark = *machine.earmark;
  if (!earmark.window.empty()) return window_purpose(earmark.window).value;
  return fmt::format("kept for {} until {}",
                     viewer.may_see(earmark.uid, earmark.account) ? earmark.user : "a user",
                     format_time(earmark.until));
}

}  // namespace

bool Viewer::may_see(Uid owner, const std::string& account) const {
  return sees_all_jobs || owner == uid || contains(coordinates, account);
}

std::string budget_name(const Config& config, const Cluster& cluster, const std::string& account) {
  const bool is_real = config.budget.accounts.contains(account) ||
                       (cluster.accounts ? cluster.accounts->contains(account) : !account.empty());
  return is_real ? account : std::string(kNoAccount);
}

std::string_view state_name(Order::State state) {
  constexpr std::array kNames{"intended", "placed",    "queued", "granted",
                              "serving",  "releasing", "gone"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::string_view state_name(Machine::State state) {
  constexpr std::array kNames{"booting", "spare", "serving", "releasing", "gone"};
  return kNames.at(static_cast<std::size_t>(state));
}

Status status_of(const Config& config, const State& state, const std::vector<Window>& windows,
                 const Viewer& viewer, Time now) {
  Status status{.now = now, .currency = config.currency};
  std::map<std::string, PoolStatus> pools;
  std::set<std::string> visible;
  for (const auto& [key, run] : state.runs) {
    if (viewer.may_see(run.uid, run.account)) visible.insert(job_purpose(key.job).value);
    if (!run.started && !run.ended) ++pools[run.record.pool].jobs_waiting;
    const auto& warning = run.usage.warning;
    if (!warning || !viewer.may_see(run.uid, run.account)) continue;
    status.idle.push_back({run.label, run.user, run.account, run.gpus, warning->gpus,
                           warning->since, reconciling::hourly_share(config, run, warning->gpus),
                           warning->cancel_at});
  }
  const auto shown = [&](const std::string& purpose) {
    const bool hidden =
        !viewer.sees_all_jobs && purpose.starts_with("job ") && !visible.contains(purpose);
    return hidden ? "" : purpose;
  };
  for (const auto& [key, order] : state.orders) {
    if (order.state == Order::State::kGone) continue;
    status.orders.push_back({key, order.source, order.zone, std::string(state_name(order.state)),
                             order.count, order.stray() ? 0s : order.lease, order.created,
                             order.stray() ? "stray" : shown(order.purpose.value), order.reason});
  }
  for (const auto& [id, machine] : state.machines) {
    if (machine.state == Machine::State::kGone) continue;
    ++pools[machine.stint.pool].machines;
    status.machines.push_back({machine.name, machine.stint.pool, machine.stint.source,
                               std::string(state_name(machine.state)),
                               machine.addresses.empty() ? "" : machine.addresses.front(),
                               machine.node, machine.lease_end,
                               shown(purpose_of(machine, viewer))});
  }
  for (const auto& pool : config.pools) {
    if (pool.sources.empty()) continue;
    status.pools.push_back(
        {pool.name, pools[pool.name].machines, pool.max_machines, pools[pool.name].jobs_waiting});
    if (const auto* pause = pause_of(state, pool.name)) {
      status.pools.back().paused =
          fmt::format("by {} since {}", pause->by, format_time(pause->since));
    }
    for (const auto& source : pool.sources) {
      status.sources.push_back({source.name, pool.name, problem_of(state, source.name, now)});
    }
  }
  for (const auto& window : windows) {
    status.windows.push_back({window.name, window.pool, window.recurring, window.from, window.to,
                              window.machines, reconciling::held_for(state, window),
                              window.accounts, is_guaranteed(config, window)});
    if (!window.unconfirmed) continue;
    status.problems.push_back(fmt::format(
        "the purchase for window {} is unconfirmed; look in the cloud before buying again",
        window.name));
  }
  return status;
}

Books books_for(const Viewer& viewer, const std::vector<Run>& runs, std::vector<Stint> stints) {
  Books books;
  books.whole = viewer.admin;
  std::set<RunKey> visible;
  std::set<std::string> nodes;
  for (const auto& run : runs) {
    if (!viewer.may_see(run.uid, run.account)) continue;
    books.runs.push_back(run.record);
    books.runs.back().started = run.started.has_value();
    visible.insert(run.record.key);
    for (const auto& metered : run.record.nodes) nodes.insert(metered.node);
  }
  for (auto& stint : stints) {
    if (!viewer.admin) stint.price = {};
    const bool theirs = viewer.sees_all_jobs || (stint.run && visible.contains(*stint.run)) ||
                        (!stint.user.empty() && stint.user == viewer.user) ||
                        contains(viewer.coordinates, stint.account);
    if (!theirs) {
      if (stint.run || !nodes.contains(stint.node)) continue;
      stint.account.clear();
    }
    books.stints.push_back(std::move(stint));
  }
  return books;
}

}  // namespace capacity
