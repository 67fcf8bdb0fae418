#include "core/reconcile/pass.h"

#include <algorithm>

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

Pass::Pass(const Config& site, State before, const Inputs& given)
    : config(site), in(given), now(given.now), plan{.state = std::move(before)}, state(plan.state) {
  for (auto& [id, machine] : state.machines) {
    if (machine.state == Machine::State::kServing) serving[machine.node] = &machine;
  }
  if (in.cluster == nullptr) return;
  by_node_.reserve(in.cluster->nodes.size());
  for (const auto& [name, listed] : in.cluster->nodes) by_node_[name].node = &listed;
  by_id_.reserve(in.cluster->jobs.size());
  for (const auto& [id, listed] : in.cluster->jobs) {
    by_id_.emplace_back(id, &listed);
    if (!listed.allocated()) continue;
    for (const auto& name : listed.nodes) by_node_[name].jobs.push_back(&listed);
  }
}

const Job* Pass::job(JobId id) const {
  if (next_ >= by_id_.size() || by_id_[next_].first != id) {
    const auto found =
        std::ranges::partition_point(by_id_, [&](const auto& entry) { return entry.first < id; });
    if (found == by_id_.end() || found->first != id) return nullptr;
    next_ = static_cast<std::size_t>(found - by_id_.begin());
  }
  return by_id_[next_++].second;
}

const Node* Pass::node(const std::string& name) const {
  const auto* named = lookup(by_node_, name);
  return named == nullptr ? nullptr : named->node;
}

const Window* Pass::window(const std::string& name) const {
  const auto found = std::ranges::find(in.windows, name, &Window::name);
  return found == in.windows.end() ? nullptr : &*found;
}

const std::vector<const Job*>& Pass::jobs_of(const std::string& node) const {
  static const std::vector<const Job*> none;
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
  std::vector<Run*> runs;
  for (auto& [key, run] : state.runs) {
    if (run.ended && now - *run.ended > kJustNow) continue;
    const auto& nodes = run.record.nodes;
    if (std::ranges::find(nodes, node, &Metered::node) != nodes.end()) runs.push_back(&run);
  }
  return runs;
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
  if (search == state.searches.end()) return;
  auto& attempts = search->second.attempts;
  // A retry that fares the same replaces its predecessor, so a long wait keeps a short list.
  std::erase_if(attempts, [&](const Attempt& old) {
    return old.source == order.source && old.zone == order.zone &&
           (old.time == order.created || old.outcome == outcome);
  });
  if (attempts.size() >= kAttemptsKept) attempts.erase(attempts.begin());
  attempts.insert(std::ranges::upper_bound(attempts, order.created, {}, &Attempt::time),
                  {order.created, order.source, order.zone, std::move(outcome)});
}

void Pass::power_down_when_idle(const std::string& name) {
  const auto* seen = node(name);
  if (seen == nullptr || !leaving.insert(name).second || seen->drain == Node::Drain::kAsap) return;
  // On a node that is off or waking, Slurm would clear POWERED_DOWN and take it for running.
  if (seen->power != Node::Power::kUp && seen->power != Node::Power::kPoweringUp) return;
  // It would also overwrite an admin's reason, so their drain is left to do the same work.
  if (seen->drain == Node::Drain::kAdmin) return;
  act({.kind = SlurmAction::Kind::kPowerDownAsap, .node = name});
}

}  // namespace capacity::reconciling
