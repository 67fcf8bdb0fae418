#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/cluster.h"
#include "model/table.h"

namespace capacity {

// The entries of a map that are new or have changed. An entry with no value has gone.
template <class Key, class Value>
using Delta = std::vector<std::pair<Key, std::optional<Value>>>;

// How one reading of Slurm differs from the last.
struct ClusterChanges {
  Delta<std::string, Reservation> reservations;
  Delta<std::string, Node> nodes;
  Delta<JobId, Job> jobs;
  std::optional<SlurmSetup> setup;
};

// Makes `known` equal to `now`, and returns what that took.
ClusterChanges catch_up(Cluster& known, const Cluster& now);

// What has changed since the last pass that saw Slurm, and so needs another look.
struct Touched {
  std::set<JobId> jobs;
  std::set<std::string> nodes;
  std::set<std::string> pools;
};

// The broker's copy of Slurm's state. It is kept up to date by changes, and so are its indexes.
class Reading {
 public:
  Reading() = default;
  Reading(const Reading&) = delete;
  Reading& operator=(const Reading&) = delete;

  // Adds to `touched` the jobs and nodes that the changes concern.
  void apply(ClusterChanges changes, Touched& touched);

  const Cluster& cluster() const { return cluster_; }
  // These two are null for one that Slurm does not list.
  const Job* job(JobId id) const;
  const Node* node(const std::string& name) const;
  // The jobs that are allocated a node, in the order of their ids.
  const std::vector<const Job*>& jobs_on(const std::string& node) const;
  // The tasks of an array, or the components of a heterogeneous job.
  const auto& family(JobId id) const { return families_[id]; }
  // The pending jobs, by their list of partitions.
  const auto& pending() const { return pending_.groups(); }
  // The nodes that are neither off with no job, nor up with running jobs alone.
  const std::set<std::string>& unsettled_nodes() const { return unsettled_; }

 private:
  struct Named {
    const Node* node = nullptr;
    std::vector<const Job*> jobs;
  };

  void index(const Job& job, bool present, std::set<std::string>& nodes);

  Cluster cluster_;
  std::unordered_map<std::string, Named> by_node_;
  Index<JobId, Job> families_;
  Index<std::string, Job> pending_;
  std::set<std::string> unsettled_;
};

}  // namespace capacity
