#include "model/reading.h"

#include <algorithm>

namespace capacity {
namespace {

template <class Key, class Value>
Delta<Key, Value> catch_up_map(std::map<Key, Value>& known, const std::map<Key, Value>& now) {
  Delta<Key, Value> delta;
  auto old = known.begin();
  const auto drop_old = [&] {
    delta.emplace_back(old->first, std::nullopt);
    old = known.erase(old);
  };
  for (const auto& [key, value] : now) {
    while (old != known.end() && old->first < key) drop_old();
    if (old == known.end() || key < old->first || old->second != value) {
      old = known.insert_or_assign(old, key, value);
      delta.emplace_back(key, value);
    }
    ++old;
  }
  while (old != known.end()) drop_old();
  return delta;
}

// Returns the entry as it now is, or null.
template <class Key, class Value>
const Value* apply_entry(std::map<Key, Value>& map, const Key& key, std::optional<Value>& value) {
  if (value) return &(map[key] = std::move(*value));
  map.erase(key);
  return nullptr;
}

// Slurm can hide a node, and its waiting job must not be overlooked for that.
bool is_settled(const Node* node, const std::vector<const Job*>& jobs) {
  const auto runs = [](const Job* job) { return job->state == Job::State::kRunning; };
  if (!std::ranges::all_of(jobs, runs)) return false;
  return node == nullptr || node->power == (jobs.empty() ? Node::Power::kOff : Node::Power::kUp);
}

}  // namespace

ClusterChanges catch_up(Cluster& known, const Cluster& now) {
  ClusterChanges changes{catch_up_map(known.reservations, now.reservations),
                         catch_up_map(known.nodes, now.nodes), catch_up_map(known.jobs, now.jobs)};
  if (known.setup != now.setup) changes.setup = known.setup = now.setup;
  return changes;
}

void Reading::apply(ClusterChanges changes, Touched& touched) {
  std::set<std::string> nodes;
  if (changes.setup) cluster_.setup = std::move(*changes.setup);
  for (auto& [name, reservation] : changes.reservations) {
    if (reservation) nodes.insert(reservation->nodes.begin(), reservation->nodes.end());
    apply_entry(cluster_.reservations, name, reservation);
  }
  for (auto& [name, node] : changes.nodes) {
    by_node_[name].node = apply_entry(cluster_.nodes, name, node);
    nodes.insert(name);
  }
  for (auto& [id, changed] : changes.jobs) {
    if (const auto* old = job(id)) index(*old, false, nodes);
    if (const auto* now = apply_entry(cluster_.jobs, id, changed)) index(*now, true, nodes);
    touched.jobs.insert(id);
  }
  for (const auto& name : nodes) {
    const Named& named = by_node_[name];
    if (!is_settled(named.node, named.jobs)) {
      unsettled_.insert(name);
    } else {
      unsettled_.erase(name);
    }
  }
  touched.nodes.merge(nodes);
}

void Reading::index(const Job& job, bool present, std::set<std::string>& nodes) {
  if (job.in_family()) families_.mark(job.family, job, present);
  if (job.state == Job::State::kPending) pending_.mark(job.partition, job, present);
  if (!job.allocated()) return;
  for (const auto& name : job.nodes) {
    auto& jobs = by_node_[name].jobs;
    if (present) jobs.insert(std::ranges::upper_bound(jobs, job.id, std::less{}, &Job::id), &job);
    if (!present) std::erase(jobs, &job);
    nodes.insert(name);
  }
}

const Job* Reading::job(JobId id) const {
  const auto found = cluster_.jobs.find(id);
  return found == cluster_.jobs.end() ? nullptr : &found->second;
}

const Node* Reading::node(const std::string& name) const {
  const auto found = by_node_.find(name);
  return found == by_node_.end() ? nullptr : found->second.node;
}

const std::vector<const Job*>& Reading::jobs_on(const std::string& node) const {
  static const std::vector<const Job*> none;
  const auto found = by_node_.find(node);
  return found == by_node_.end() ? none : found->second.jobs;
}

}  // namespace capacity
