#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reconcile/view.h"

namespace capacity::reconciling {

// A job in Slurm's list, with what we have on it.
struct Listed {
  const Job* job = nullptr;
  JobId id;  // This and the state are the job's, so that a stage can skip it without reading it.
  Job::State state{};
  bool noted = false;  // Its AdminComment may hold a note of ours.
  bool has_other_partitions = false;
  bool borrows = false;  // It has been given our nodes through a partition that is not ours.
  const JobMemory* memory = nullptr;
  const Run* run = nullptr;            // Its present run, once it has one.
  std::optional<Partition> partition;  // The first of ours in its list.
};

struct ListedNode {
  const std::string& name;
  const Node& node;
};

// What one pass looks at. A sweep has everything. Any other pass has only the pools that have news,
// and in those only what has changed or is unsettled: it leaves out the jobs that pend or run as
// before, with their nodes and machines. Each list is in the order of its keys.
class Scope {
 public:
  // Lists the pools, the jobs and their runs.
  Scope(const View& view, const State& state);
  // Lists the nodes and machines. Call it once the clouds' reports have been taken in.
  void list_machines(const View& view, const State& state);

  bool sweep;
  std::vector<const Pool*> pools;  // These are in the config's order.
  std::vector<Listed> jobs;
  std::vector<JobId> unlisted;           // The jobs that we remember and Slurm does not list.
  std::vector<const Run*> earlier_runs;  // The runs that no listed job is on.
  std::vector<ListedNode> nodes;
  std::vector<const Machine*> machines;

  bool covers(const std::string& pool) const;
  // The open orders of those pools as they are now, strays included.
  std::vector<const Order*> open_orders(const Fleet& fleet) const;

 private:
  void widen_to(const View& view, const Pool* pool);
  void add_node(const View& view, const std::string& name);
  void add_job(const View& view, JobId id);
  void list_all_jobs(const View& view, const Jobs& known);
  void list_some_jobs(const View& view, const Jobs& known);

  std::set<JobId> job_ids_;
  std::set<std::string> node_names_;
};

// The pending jobs of a pool, whether or not they are in scope.
std::vector<Listed> pending_jobs(const View& view, const Jobs& known, const Pool& pool);
// Whether a job is pending in that partition only for want of nodes.
bool has_job_in_line(const View& view, const Partition& partition);

}  // namespace capacity::reconciling
