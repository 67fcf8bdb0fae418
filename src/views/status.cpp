#include "views/status.h"

#include <algorithm>

#include "capacity/pool.h"
#include "model/amend.h"
#include "model/charges.h"

namespace capacity {
namespace {

std::string problem_of(const State& state, const Source& source, Time now) {
  const SourceState& health = state.sourcing.sources.get(source.name);
  if (auto why = why_closed(source, health, now); !why.empty()) return why;
  if (!health.error.empty()) return health.error;
  for (const auto& [zone, rest] : health.rests) {
    if (rest.until > now) return (zone.empty() ? "" : zone + ": ") + describe(rest.refusal);
  }
  if (!health.failed_boot.empty()) return "its last boot failed: " + health.failed_boot;
  const auto& broken = state.health.pools.get(source.pool).broken;
  const auto last =
      std::ranges::find(broken.rbegin(), broken.rend(), source.name, &Breakage::source);
  return last == broken.rend() ? "" : last->words;
}

// It is empty for a job that the viewer may not see.
std::string show_purpose(const Purpose& purpose, const Runs& runs, const Viewer& viewer) {
  const auto is_visible = [&](const Run* run) { return viewer.may_see(run->uid, run->account); };
  const bool hidden = !viewer.sees_all_jobs && purpose.job != JobId{} &&
                      std::ranges::none_of(runs.of_job(purpose.job), is_visible);
  return hidden ? "" : describe(purpose);
}

std::string purpose_of(const Machine& machine, const Runs& runs, const Viewer& viewer) {
  if (machine.broken) return "broken: " + machine.reason;
  if (machine.health.checking) return "health check";
  if (machine.run) return show_purpose(job_purpose(machine.run->job), runs, viewer);
  if (machine.claim) return show_purpose(*machine.claim, runs, viewer);
  if (!machine.earmark && machine.node.empty()) return machine.usable() ? "the next job" : "";
  if (!machine.earmark) return std::string(mode_name(machine.mode));
  const Earmark& earmark = *machine.earmark;
  if (!earmark.window.empty()) return describe(window_purpose(earmark.window));
  return fmt::format("kept for {} until {}",
                     viewer.may_see(earmark.uid, earmark.account) ? earmark.user : "a user",
                     format_time(earmark.until));
}

}  // namespace

Status status_of(const Config& config, const State& state, const std::vector<Window>& windows,
                 const Viewer& viewer, Time now) {
  Status status{.now = now, .currency = config.currency};
  std::map<std::string, PoolStatus> pools;
  for (const auto& [key, run] : state.jobs.runs.all()) {
    if (!run.started && !run.ended) ++pools[run.record.pool].jobs_waiting;
    const auto& warning = run.usage.warning;
    if (!warning || !viewer.may_see(run.uid, run.account)) continue;
    status.idle.push_back({run.label, run.user, run.account, run.gpus, warning->gpus,
                           warning->since, hourly_share(config, run, warning->gpus),
                           warning->cancel_at});
  }
  for (const auto& [key, order] : state.fleet.orders()) {
    if (order.state == Order::State::kGone) continue;
    status.orders.push_back(
        {key, order.source, order.zone, std::string(state_name(order.state)), order.count,
         order.stray() ? 0s : order.lease, order.created,
         order.stray() ? "stray" : show_purpose(order.purpose, state.jobs.runs, viewer),
         order.delay ? describe(*order.delay) : order.reason});
  }
  for (const auto& [id, machine] : state.fleet.machines()) {
    if (machine.state == Machine::State::kGone) continue;
    ++pools[machine.stint.pool].machines;
    status.machines.push_back(
        {id.name, machine.stint.pool, machine.stint.source, std::string(state_name(machine.state)),
         machine.addresses.empty() ? "" : machine.addresses.front(), machine.node,
         machine.lease_end, purpose_of(machine, state.jobs.runs, viewer)});
  }
  for (const auto& pool : config.pools) {
    if (pool.sources.empty()) continue;
    status.pools.push_back(
        {pool.name, pools[pool.name].machines, pool.max_machines, pools[pool.name].jobs_waiting});
    if (const auto* pause = pause_of(state.paused, pool.name)) {
      status.pools.back().paused =
          fmt::format("by {} since {}", pause->by, format_time(pause->since));
      status.pools.back().pause_reason = pause->reason;
    }
    for (const auto& source : pool.sources) {
      status.sources.push_back({source.name, pool.name, problem_of(state, source, now)});
    }
  }
  for (const auto& window : windows) {
    status.windows.push_back({window.name, window.pool, window.recurring, window.from, window.to,
                              window.machines,
                              static_cast<int>(state.fleet.earmarked(window.name).size()),
                              window.accounts, is_guaranteed(config, window)});
    if (!window.unconfirmed) continue;
    status.problems.push_back(fmt::format(
        "the purchase for window {} is unconfirmed; look in the cloud before buying again",
        window.name));
  }
  return status;
}

}  // namespace capacity
