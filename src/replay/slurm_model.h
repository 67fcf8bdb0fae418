#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "capacity/tag.h"
#include "model/actions.h"
#include "model/reading.h"
#include "replay/script.h"
#include "replay/site_partition.h"

namespace capacity::model {

// In a pool, a job whose tag has `choices` takes its size from those.
struct Submission {
  // With a `burst`, it starts out in the partitions of `site` alone. With no `pool` it stays there,
  // and carries no tag.
  Tag tag;
  int nodes = 1;
  int gpus = 8;  // on each node
  Seconds limit = 1h;
  Seconds runs_for = 60s;  // Of a resumable job, this is its work over all its runs.
  bool fails = false;
  Uid uid{1000};
  std::string account = "vision";
  bool requeueable = true;
  JobId family;  // This is set for a component of a heterogeneous job, or a task of an array.
  // On each node. 0 leaves room for any number of such jobs.
  std::int64_t cpus = 0;
  std::int64_t memory_mb = 0;
  bool in_array = false;
  std::string other_partition;   // One of the site's that it lists first, and never gets.
  Seconds least_time{};          // Its --time-min.
  std::optional<Time> deadline;  // Slurm is not told that of a resumable job.
  Habits habits;
  std::string site_gpu;  // The type that it needs of the site's own nodes, if any.
};

// slurmctld's scheduling and power saving, one second at a time.
class SlurmModel {
 public:
  explicit SlurmModel(const Config& config);

  Cluster cluster;
  // Whether a waiting job's gate lets it start, now that its nodes are up. With none, a job whose
  // nodes are up starts as it is allocated.
  std::function<bool(const Job&)> gate_is_open;
  // Hears that a job is now RUNNING, or else with which state in sacct it is leaving its nodes.
  std::function<void(const Job&, const std::string& state)> on_change = [](auto&&...) {};
  // Whether our epilog requeues a job that has more slices, which old node images do not.
  bool epilog_requeues = true;

  // They are called PARTITION1 and so on, and are not in `cluster.nodes`. Jobs share them, and
  // start on them with no gate.
  void add_site_nodes(const std::string& partition, const SiteNodes& nodes);
  bool is_on_site(const Job& job) const;

  JobId next_id() const { return {last_id_.value + 1}; }
  JobId submit(const Submission& submission, Time now);
  void cancel(JobId id, Time now);
  void requeue(JobId id, Time now, const std::string& state = "REQUEUED");
  void tick(Time now);
  void perform(const SlurmAction& action, Time now);
  // A slurmd that started at that time has called in.
  void register_node(const std::string& name, Time started);
  // A running job hands back its last node.
  void shrink(JobId id, Time now);
  void fail_jobs_on(const std::string& name, Time now);
  // The node's machine has gone, and with it the scripts that ran there. Slurm does not know yet.
  void kill_scripts_on(const std::string& name, Time now);
  // Sends a running job its --signal, if it has one.
  void signal(JobId id, HeardSignal::From from, Time now);
  // What the job has truly done. This outlasts Slurm's record of it.
  const Script& script(JobId id) const { return scripts_.at(id); }

  // Call this after changing `cluster` directly.
  void reindex();
  // What the model itself has changed since the last call.
  ClusterChanges take_changes();
  // When a tick will next change something, if nobody acts before then.
  Time next_change(Time now) const;

 private:
  // What a job takes in one place.
  struct Fit {
    const Pool* pool = nullptr;  // This is null for the site's own nodes.
    Mode mode = Mode::kExclusive;
    int nodes = 1;
    Share each;
  };
  struct SiteSlot {
    std::string partition;
    SiteAsk ask;
    SitePartition::Slot slot;
  };

  Job& edit(JobId id);
  Node& edit(const std::string& name);
  void index(const Job& job);
  void unindex(const Job& job, Time now);
  void end(Job& job, const std::string& state, Time now);
  void return_to_queue(Job& job, Time now);
  void requeue_ended(JobId id, Time now);
  void set_alarm(const Job& job);
  void clear_alarm(JobId id);
  std::optional<Time> warning_due(const Job& job) const;
  void ring(JobId id, Time now);
  void finish(JobId id, const std::string& state, Time now);
  void signal_once(const SignalJob& action, Time now);
  void set_work_left(const SetWorkLeft& action);
  void set_limit(Job& job, Seconds limit);
  Fit fit_in(JobId id, const Pool* pool) const;
  void resize(Job& job, const Fit& fit);
  std::vector<Fit> fits_of(const Job& job) const;
  void relocate(const Relocate& action);
  bool accepts(const std::string& name, const Node& node, const Job& job, const Fit& fit,
               Time now) const;
  std::vector<std::string> nodes_for(const Job& job, const Fit& fit, Time now) const;
  std::string first_partitions(const Submission& submission) const;
  std::vector<JobId> components_of(JobId id) const;
  void schedule(JobId id, Time now);
  void schedule_in_pools(const Job& job, const std::vector<JobId>& components, Time now);
  void allocate(JobId id, std::string partition, std::vector<std::string> names, Time now);
  bool is_ready(const Job& job) const;
  void save_power(const std::string& name, Time now);
  void set_state(const SetNodeState& action, Time now);
  void update_job(const UpdateJob& action, Time now);

  void take_site_nodes(const Job& job);
  void give_back_site_nodes(const Job& job);
  void begin_backfill();
  void show_expected_starts(Time now);
  std::optional<SiteSlot> find_site_slot(const Job& job, Time now) const;
  void start_on_site(JobId id, const SiteSlot& found, Time now);
  Time next_backfill(Time now) const;
  void plan_on_site(const Job& job, const SiteSlot& found, Time now);

  const Config* config_;
  std::map<std::string, SitePartition, std::less<>> site_;
  std::map<JobId, Time> expected_;  // When each job that has been planned for is to start.
  // Nodes have come free, or the queue has changed other than at its end, so all is planned anew.
  bool replans_ = false;
  bool has_news_ = false;                // Some expected start is not shown yet.
  std::map<JobId, std::string> listed_;  // The partitions that each job had when last pending.
  std::map<JobId, Submission> submissions_;
  std::map<JobId, Script> scripts_;
  std::set<JobId> epilogs_;  // These have ended, and their epilogs are about to requeue them.
  std::map<std::string, Time> timers_;  // when each node began to power up or down
  JobId last_id_;
  // These spare a tick from looking at the jobs that run, and the nodes that are off or in use.
  std::map<std::string, std::set<JobId>> jobs_on_;
  std::set<JobId> pending_;
  std::set<JobId> waiting_;
  std::set<std::pair<Time, JobId>> alarms_;  // When each running job next ends or is signalled.
  std::map<JobId, Time> alarm_of_;
  std::set<std::pair<Time, JobId>> purges_;  // When each ended job will be forgotten.
  std::set<std::string> on_;                 // The nodes that are not off.
  std::set<std::string> changing_;           // The nodes that may change power by themselves.
  // What the jobs that found no room in this tick asked for.
  std::set<std::tuple<std::string, std::string, Uid, int, int, std::int64_t, std::int64_t, Seconds>>
      crowded_out_;
  Touched changed_;
  std::set<std::string> changed_reservations_;
};

}  // namespace capacity::model
