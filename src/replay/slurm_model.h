#pragma once

#include <functional>
#include <map>
#include <string>

#include "capacity/tag.h"
#include "model/cluster.h"

namespace capacity::model {

struct Submission {
  Tag tag;
  int nodes = 1;
  int gpus = 8;  // on each node
  Seconds limit = 1h;
  Seconds runs_for = 60s;
  bool fails = false;
  Uid uid{1000};
  std::string account = "vision";
  bool requeueable = true;
  JobId family;  // set for a component of a heterogeneous job
  // On each node. 0 leaves room for any number of such jobs.
  std::int64_t cpus = 0;
  std::int64_t memory_mb = 0;
};

// slurmctld's scheduling and power saving, one second at a time.
class SlurmModel {
 public:
  explicit SlurmModel(const Config& config);

  Cluster cluster;
  // Whether a waiting job's gate lets it start, now that its nodes are up.
  std::function<bool(const Job&)> gate_is_open = [](const Job&) { return true; };

  JobId submit(const Submission& submission, Time now);
  void cancel(JobId id, Time now);
  void requeue(JobId id, Time now);
  void tick(Time now);
  void perform(const SlurmAction& action, Time now);
  // A slurmd that started at that time has called in.
  void register_node(const std::string& name, Time started);
  void fail_jobs_on(const std::string& name, Time now);

 private:
  void schedule(Job& job, Time now);
  bool accepts(const std::string& name, const Job& job, Time now) const;
  void end(Job& job, const std::string& state, Time now);
  void recount(Time now);
  void save_power(const std::string& name, Node& node, Time now);

  const Config& config_;
  std::map<JobId, Submission> submissions_;
  std::map<std::string, Time> timers_;  // when each node began to power up or down
  JobId last_id_;
};

}  // namespace capacity::model
