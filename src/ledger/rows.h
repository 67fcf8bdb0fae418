#pragma once

#include "base/json.h"
#include "capacity/text.h"
#include "model/state.h"

// The ledger's rows. Members may be added, and none may be renamed or change its meaning. The API
// has forms of its own, so that a change to one cannot alter the other.
namespace capacity {

using RowJson = nlohmann::ordered_json;
#define CAPACITY_ROW(...) CAPACITY_JSON_AS(RowJson, __VA_ARGS__)
#define CAPACITY_ROW_WORDS(...) CAPACITY_WORDS_AS(RowJson, __VA_ARGS__)

template <class Value>
std::string to_row(const Value& value) {
  return RowJson(value).dump(-1, ' ', false, RowJson::error_handler_t::replace);
}

// It throws if the text is damaged.
template <class Value>
Value from_row(std::string_view text) {
  return RowJson::parse(text).get<Value>();
}

// A purpose is stored as "job 42", "node NAME", "window NAME", "standby POOL", "bid 42 POOL" or "".
inline constexpr std::array<std::string_view, 6> kPurposeWords{"",        "job ",     "node ",
                                                               "window ", "standby ", "bid "};
inline void to_json(RowJson& j, const Purpose& purpose) {
  const auto job = purpose.job == JobId{} ? "" : std::to_string(purpose.job.value);
  j = fmt::format("{}{}{}{}", kPurposeWords.at(static_cast<std::size_t>(purpose.kind)), job,
                  purpose.kind == Purpose::Kind::kBid ? " " : "", purpose.name);
}
inline void from_json(const RowJson& j, Purpose& purpose) {
  const auto text = j.get<std::string>();
  const auto rest = text.substr(text.find(' ') + 1);
  const auto* word = std::ranges::find(kPurposeWords, text.substr(0, text.size() - rest.size()));
  if (word == kPurposeWords.end()) throw std::runtime_error("unknown purpose " + text);
  purpose = {static_cast<Purpose::Kind>(word - kPurposeWords.begin()), {}, rest};
  if (purpose.kind != Purpose::Kind::kJob && purpose.kind != Purpose::Kind::kBid) return;
  purpose.job = {static_cast<std::uint32_t>(std::stoul(rest))};
  purpose.name = purpose.kind == Purpose::Kind::kBid ? rest.substr(rest.find(' ') + 1) : "";
}

// A machine's key is stored as "ORDER/NAME".
inline void to_json(RowJson& j, const MachineId& id) { j = id.order.value + "/" + id.name; }
inline void from_json(const RowJson& j, MachineId& id) {
  const auto text = j.get<std::string>();
  id = {{text.substr(0, text.find('/'))}, text.substr(text.find('/') + 1)};
}

CAPACITY_ROW_WORDS(Mode, "exclusive", "semi-static", "user-exclusive")
CAPACITY_ROW_WORDS(Use, "boot", "job", "shared", "locked", "kept", "window", "idle", "lost-race",
                   "fault", "unused-reservation", "lost", "overlap")
CAPACITY_ROW_WORDS(Verdict, "none", "site-fault", "preempted")
CAPACITY_ROW_WORDS(Event::Kind, "note", "cloud-change", "alert")
CAPACITY_ROW_WORDS(Order::State, "intended", "placed", "queued", "granted", "serving", "releasing",
                   "gone")
CAPACITY_ROW_WORDS(Machine::State, "booting", "spare", "serving", "releasing", "gone")
CAPACITY_ROW_WORDS(CloudError::Kind, "no-capacity", "quota", "throttled", "unknown", "auth",
                   "permanent")
CAPACITY_ROW_WORDS(Wait::Kind, "nothing", "orders", "capacity", "turn", "boot", "hand-over",
                   "siblings", "pause", "room-in-pool", "room-in-set", "tally", "budget", "check")

CAPACITY_ROW(RunKey, job, submit)
CAPACITY_ROW(Event, time, kind, topic, purpose, text)
CAPACITY_ROW(Stint, machine, count, pool, source, cloud, gpus, price, rate, use, from, to, node,
             account, user, run)
CAPACITY_ROW(CloudError, kind, message)
CAPACITY_ROW(Order, key, purpose, pool, source, zone, count, lease, needed, created, withdrawn,
             state, progress, delay, reason, expected, orphaned)
CAPACITY_ROW(Earmark, window, uid, user, account, after, from, until)
CAPACITY_ROW(FailedLaunch, noticed, run)
CAPACITY_ROW(Notice, at, preemption, words)
CAPACITY_ROW(GpuFault, gpu, xid, time, job)
CAPACITY_ROW(HealthReport, timeout, passed, failure, gpu_fault)
CAPACITY_ROW(MachineHealth, said, asked, checking, covers)
CAPACITY_ROW(Breakage, time, source, words)
CAPACITY_ROW(Rescue, time, job)
CAPACITY_ROW(PoolHealth, broken, rescues, stops, lasting)
CAPACITY_ROW(SiteFault, fault, is_news, draining)
CAPACITY_ROW(Machine, addresses, lease_end, state, since, claim, earmark, generation, node, mode,
             run, registered, nodes_served, faulty, retiring, idled_out, reason, stint, last_runs,
             lost, said, failed_launch, unbilled, overdue, notice, overlaps, broken, health)
CAPACITY_ROW(Metered, node, opened, closed)
CAPACITY_ROW(RunRecord, key, pool, source, mode, nodes, verdict, evidence, sampled_gpu_seconds,
             idle_gpu_seconds, most_rate, limit)
CAPACITY_ROW(Attempt, time, source, zone, outcome)
CAPACITY_ROW(JobMessage, node, job, restarts, time, text)
CAPACITY_ROW(NodeUsage, sampled, idle_since, fault, fault_raised)
CAPACITY_ROW(IdleWarning, notice, gpus, since, told, cancel_at)
CAPACITY_ROW(Usage, nodes, warning)
CAPACITY_ROW(SliceTotals, slices, done, given_back, cost)
CAPACITY_ROW(Run, record, label, family, restarts, uid, user, account, gpus, allocated, started,
             ended, outcome, ending, per_hour, ceiling, attempts, partition, tres, usage, admitted,
             may_start, stranded, had_client, quoted, node_count, on_dropped_nodes, lost_nodes,
             restarted_for, notice, node_failed, on_broken_gpu, stopped, suspended, counted, qos)
CAPACITY_ROW(QuotedFor, account, qos)
CAPACITY_ROW(Quote, most, per_hour, rate, payer)
CAPACITY_ROW(Signal, number, ahead, to_shell)
CAPACITY_ROW(Resumable, work, at_risk, deadline)
CAPACITY_ROW(WorkLeft, work, restarts)
CAPACITY_ROW(Allocation, machines, gpus, cpus, memory_mb)
CAPACITY_ROW_WORDS(Layout::Memory, "as-asked", "per-node", "per-cpu")
CAPACITY_ROW(Layout, min_nodes, max_nodes, cpus_per_task, cpus_per_node, cpus, memory, memory_mb)
CAPACITY_ROW(Choice, pool, mode, sources, quote, size, layout)
CAPACITY_ROW_WORDS(BurstAfter::Kind, "never", "auto", "time")
CAPACITY_ROW(BurstAfter, kind, time)
CAPACITY_ROW(Burst, after, asked, limit)
CAPACITY_ROW(Tag, pool, mode, sources, max_wait, max_cost, keep, quote, signal, resumable, left,
             signalled, choices, site, burst, shares)
CAPACITY_ROW(Hold, reason, seen, over_budget, offer, machines)
CAPACITY_ROW(Overtaking, label, source, since, made_room, over)
CAPACITY_ROW_WORDS(Move::Cause, "loss", "hold", "suspension", "wrong-machine", "overtaken",
                   "window", "other-pool", "to-site", "lease-end", "cheaper", "notice",
                   "broken-gpu")
CAPACITY_ROW(Move, cause, restarts, due)
CAPACITY_ROW(Choosing, target, since, declined, home, site, waited, eligible_since, due,
             first_tried, obstacle, given_up)
CAPACITY_ROW(JobMemory, tag, failed_boots, preemptions, hold, size, move, held_by_owner, quote,
             overtaking, last_loss, ending, progress, overlap, choosing)
CAPACITY_ROW(Wait::Place, source, zone, queue, cause, expected)
CAPACITY_ROW(Wait, kind, name, count, by, since, for_good, places, reason)
CAPACITY_ROW(Search, since, tried, failed_boots, outwaited, wait, attempts)
CAPACITY_ROW(Rest, until, refusals, count, needed, refusal)
CAPACITY_ROW(Life, ended, length, preempted)
CAPACITY_ROW(SourceState, rests, paused_until, pause_reason, error, disabled, unused, booked_until,
             queueing, size, failed_launches, failed_boot, cannot_release, queue_times, lives)
CAPACITY_ROW(NodeMemory, dead, admin_drain, unlisted, miscounted, blocked)
CAPACITY_ROW(Window, name, pool, from, to, lead, machines, accounts, sources, recurring, booking,
             unconfirmed)
CAPACITY_ROW(Pause, by, since, cancels_orders, reason)

// As much of a config as it takes to give its machines back.
inline void to_json(RowJson& j, const Settings& settings) {
  for (const auto& [key, value] : settings.values) {
    std::visit([&, &key = key](const auto& one) { j[key] = {{"value", one}}; }, value);
    j[key]["locates"] = settings.place.contains(key);
  }
}
inline void from_json(const RowJson& j, Settings& settings) {
  for (const auto& entry : j.items()) {
    const auto& stored = entry.value().at("value");
    auto& value = settings.values[entry.key()];
    if (stored.is_string()) value = stored.get<std::string>();
    if (stored.is_number()) value = stored.get<std::int64_t>();
    if (stored.is_boolean()) value = stored.get<bool>();
    if (stored.is_array()) value = stored.get<std::vector<std::string>>();
    if (entry.value().at("locates").get<bool>()) settings.place[entry.key()] = value;
  }
}
CAPACITY_ROW_WORDS(Backstop, "cloud", "node", "nothing")
CAPACITY_ROW(Traits, queues, reservation, prepaid, bookable, preemptible, idempotent, fixed_names,
             min_lease, max_lease, backstop)
CAPACITY_ROW(Source, name, pool, cloud, kind, zones, price, rate, traits, settings)
CAPACITY_ROW(WarmSet, max_machines, lease)
CAPACITY_ROW(Pool, name, cpus, sockets, threads_per_core, memory_mb, gpu, gpus, max_machines, rate,
             boot_allowance, margin, semi_static, user_exclusive, sources)
CAPACITY_ROW(CloudConfig, name, kind, poll, settings)
CAPACITY_ROW(Config, install_id, clouds, pools)

}  // namespace capacity
