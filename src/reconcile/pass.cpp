#include "reconcile/pass.h"

#include <algorithm>

#include "capacity/cloud_names.h"
#include "capacity/text.h"

namespace capacity::reconciling {
namespace {

constexpr std::size_t kAttemptsKept = 20;
constexpr Seconds kJustNow = 30s;

template <class Map>
const typename Map::mapped_type* lookup(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

}  // namespace

void add_attempt(std::vector<Attempt>& attempts, const Order& order, std::string outcome) {
  // A retry that fares the same replaces its predecessor, so a long wait keeps a short list.
  std::erase_if(attempts, [&](const Attempt& old) {
    return old.source == order.source && old.zone == order.zone &&
           (old.time == order.created || old.outcome == outcome);
  });
  if (attempts.size() >= kAttemptsKept) attempts.erase(attempts.begin());
  attempts.insert(std::ranges::upper_bound(attempts, order.created, {}, &Attempt::time),
                  {order.created, order.source, order.zone, std::move(outcome)});
}

Pass::Pass(const Config& site, State before, const Inputs& given)
    : config(site), in(given), now(given.now), plan{.state = std::move(before)}, state(plan.state) {
  for (auto& [id, machine] : state.machines) {
    if (machine.state == Machine::State::kServing) serving[machine.node] = &machine;
  }
  by_key_.reserve(state.orders.size());
  for (auto& [key, order] : state.orders) by_key_.emplace(key.value, &order);
  if (in.cluster == nullptr) return;
  by_node_.reserve(in.cluster->nodes.size());
  for (const auto& [name, seen] : in.cluster->nodes) {
    by_node_.emplace(name, Named{&seen, std::pmr::vector<const Job*>(&arena_)});
  }
  list_jobs();
}

// All three maps are in the order of job ids.
void Pass::list_jobs() {
  std::unordered_map<std::string_view, std::optional<Partition>> partitions;
  auto memory = state.jobs.begin();
  auto run = state.runs.begin();
  listed.reserve(in.cluster->jobs.size());
  for (const auto& [id, seen] : in.cluster->jobs) {
    auto& entry = listed.emplace_back(Listed{.id = id, .state = seen.state, .job = &seen});
    for (; memory != state.jobs.end() && !(id < memory->first); ++memory) {
      if (memory->first == id) entry.memory = &memory->second;
      if (memory->first != id) unlisted.push_back(memory->first);
    }
    for (; run != state.runs.end() && !(id < run->first.job); ++run) {
      if (run->first == seen.run()) entry.run = &run->second;
      if (run->first != seen.run()) earlier_runs.push_back(&run->second);
    }
    const auto [partition, is_new] = partitions.try_emplace(seen.partition);
    if (is_new) partition->second = first_cloud_partition(config, seen.partition);
    entry.partition = partition->second;
    entry.has_other_partitions = seen.partition.find(',') != std::string::npos;
    if (seen.runnable && entry.partition)
      in_demand.emplace(entry.partition->pool, entry.partition->mode);
    if (!seen.allocated()) continue;
    for (const auto& name : seen.nodes) {
      auto& named = by_node_[name];
      named.jobs.push_back(&seen);
      entry.borrows = entry.borrows || (!entry.partition && named.node != nullptr);
    }
  }
  for (; memory != state.jobs.end(); ++memory) unlisted.push_back(memory->first);
  for (; run != state.runs.end(); ++run) earlier_runs.push_back(&run->second);
}

const Job* Pass::job(JobId id) const {
  const auto found = std::ranges::lower_bound(listed, id, std::less{}, &Listed::id);
  return found == listed.end() || found->id != id ? nullptr : found->job;
}

Order& Pass::order_of(const Machine& machine) {
  const auto* known = lookup(by_key_, machine.order.value);
  return known != nullptr ? **known : state.orders.at(machine.order);
}

const Node* Pass::node(const std::string& name) const {
  const auto* named = lookup(by_node_, name);
  return named == nullptr ? nullptr : named->node;
}

const Window* Pass::window(const std::string& name) const {
  const auto found = std::ranges::find(in.windows, name, &Window::name);
  return found == in.windows.end() ? nullptr : &*found;
}

const std::pmr::vector<const Job*>& Pass::jobs_of(const std::string& node) const {
  static const std::pmr::vector<const Job*> none;
  const auto* named = lookup(by_node_, node);
  return named == nullptr ? none : named->jobs;
}

std::vector<Machine*> Pass::machines_of(const Order& order) {
  std::vector<Machine*> machines;
  for (auto it = state.machines.lower_bound({order.key.value + "/"});
       it != state.machines.end() && it->second.order == order.key; ++it) {
    machines.push_back(&it->second);
  }
  return machines;
}

const Pool& Pass::pool_of(const Machine& machine) const {
  return *find_pool(config, machine.stint.pool);
}

std::vector<Run*> Pass::recent_runs(const std::string& node) {
  if (!recent_runs_) {
    recent_runs_.emplace();
    for (auto& [key, run] : state.runs) {
      if (run.ended && now - *run.ended > kJustNow) continue;
      for (const auto& on : run.record.nodes) (*recent_runs_)[on.node].push_back(&run);
    }
  }
  const auto* runs = lookup(*recent_runs_, node);
  return runs == nullptr ? std::vector<Run*>{} : *runs;
}

std::string Pass::reservation_name(std::string_view kind, std::string_view name) const {
  return fmt::format("capacity_{}_{}{}", config.install_id, kind, name);
}

void Pass::log(const std::string& source, const Purpose& purpose, std::string text) {
  plan.events.push_back({now, Event::Kind::kNote, source, purpose.value, std::move(text)});
}

void Pass::alert(const std::string& topic, const std::string& subject, std::string text,
                 Seconds quiet) {
  if (!state.alerts.try_emplace(topic + " " + subject, now + quiet).second) return;
  plan.events.push_back({now, Event::Kind::kAlert, topic, subject, std::move(text)});
}

void Pass::record_attempt(const Order& order, std::string outcome) {
  log(order.source, order.purpose, fmt::format("order {}: {}", order.key.value, outcome));
  const auto search = state.searches.find(order.purpose);
  if (search != state.searches.end())
    add_attempt(search->second.attempts, order, std::move(outcome));
}

void Pass::power_down_when_idle(const std::string& name) {
  const auto* seen = node(name);
  if (seen == nullptr || !leaving.insert(name).second || seen->drain == Node::Drain::kAsap) return;
  // On a node that is off or waking, Slurm would clear POWERED_DOWN and take it for running.
  if (seen->power != Node::Power::kUp && seen->power != Node::Power::kPoweringUp) return;
  // Slurm is about to do it, or will when the node's exclusive job has gone.
  if (seen->closing && seen->power == Node::Power::kUp) return;
  // It would also overwrite an admin's reason, so their drain is left to do the same work.
  if (seen->drain == Node::Drain::kAdmin) return;
  // A plain drain would requeue a job that waits for the node to come up.
  if (seen->busy || seen->power != Node::Power::kUp)
    return act({.kind = SlurmAction::Kind::kPowerDownAsap, .node = name});
  // Slurm may give it a job before it hears from us, so an idle node is only drained at first. The
  // next pass powers it down, or lifts the drain for that job.
  if (seen->drain != Node::Drain::kNone || seen->down) return;
  act({.kind = SlurmAction::Kind::kDrain, .node = name, .text = kSeenIdle});
  plan.watch_closely = true;
}

void Pass::close(const std::string& name) {
  const auto* seen = node(name);
  if (seen == nullptr || !leaving.insert(name).second || seen->closing) return;
  if (seen->power != Node::Power::kUp && seen->power != Node::Power::kPoweringUp) return;
  act({.kind = SlurmAction::Kind::kClose, .node = name});
}

}  // namespace capacity::reconciling
