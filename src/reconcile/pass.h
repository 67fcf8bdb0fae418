#pragma once

#include <map>
#include <memory_resource>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "capacity/pool.h"
#include "reconcile/reconcile.h"

// The stages of one pass, and what they share.
namespace capacity::reconciling {

// How the reason for a cloud's refusal begins. Its own words follow, after a colon.
constexpr std::string_view kOutOfStock = "out of stock";
constexpr std::string_view kOverQuota = "over quota";

constexpr int kMostFailedBoots = 3;
constexpr Seconds kTimeToRegister = 2min;

// Machines that are wanted now and not yet serving.
struct Need {
  Purpose purpose;
  const Pool* pool = nullptr;
  Mode mode = Mode::kExclusive;
  int count = 1;
  Seconds limit{};  // how long they must be able to serve
  Seconds keep{};
  std::vector<std::string> sources;
  std::vector<std::string> nodes;  // none for a window
  std::vector<const Job*> jobs;    // none for a window or a warm set's minimum
  const Window* window = nullptr;
};

// What an order asks of a source.
struct Ask {
  int count = 0;
  Seconds needed{};

  bool operator==(const Ask&) const = default;
};

// A job in Slurm's list, with what we have on it.
struct Listed {
  JobId id;
  Job::State state;
  bool noted = false;  // its AdminComment may hold a note of ours
  const Job* job = nullptr;
  JobMemory* memory = nullptr;
  Run* run = nullptr;                  // its latest, once it has one
  std::optional<Partition> partition;  // the first of ours in its list
  bool has_other_partitions = false;
  bool borrows = false;  // it has been given our nodes through a partition that is not ours
};

struct Pass {
  Pass(const Config& site, State before, const Inputs& given);

  const Config& config;
  const Inputs& in;
  const Time now;
  Plan plan;
  State& state;

  // Walking the maps is most of what a pass costs on a large cluster, so it is done once, for
  // these.
  std::vector<Listed> listed;      // by id
  std::vector<JobId> unlisted;     // jobs that we remember, and Slurm does not list
  std::vector<Run*> earlier_runs;  // those that no listed job is on
  bool a_launch_failed = false;    // Slurm holds some job for that reason

  std::map<std::string, Machine*> serving;           // by node
  std::vector<Need> needs;                           // most urgent first
  std::set<std::string> wanted_nodes;                // cold nodes that must keep waiting
  std::set<std::pair<const Pool*, Mode>> in_demand;  // partitions with a job in line for a node
  std::set<std::string> leaving;                     // nodes told to power down in this pass
  std::set<const Machine*> awaited;  // free or nearly so, and part of a set that a need waits for
  std::map<std::string, Reservation> reservations;              // those of ours that should exist
  std::map<JobId, std::string> notes;                           // for AdminComment
  std::map<std::tuple<const Rest*, int, Seconds>, int> trials;  // those left, by Ask

  const Job* job(JobId id) const;
  const Node* node(const std::string& name) const;
  const Window* window(const std::string& name) const;
  const std::pmr::vector<const Job*>& jobs_of(const std::string& node) const;  // allocated ones
  Order& order_of(const Machine& machine);
  std::vector<Machine*> machines_of(const Order& order);
  // The broker never runs with a config that lacks the source of a live order.
  const Pool& pool_of(const Machine& machine) const;
  // Runs on that node that have not ended, or did so only just now. Only after track_runs().
  std::vector<Run*> recent_runs(const std::string& node);
  std::string reservation_name(std::string_view kind, std::string_view name) const;

  void act(SlurmAction action) { plan.actions.push_back(std::move(action)); }
  void log(const std::string& source, const Purpose& purpose, std::string text);
  // Not repeated for the same topic and subject within `quiet`.
  void alert(const std::string& topic, const std::string& subject, std::string text,
             Seconds quiet = 1h);
  void record_attempt(const Order& order, std::string outcome);
  // Slurm lets the node's jobs finish, gives it no more, and then powers it down. If an idle node
  // that is up gets a job before Slurm hears of this, it stays in service: a caller that wants it
  // gone even then must ask on every pass.
  void power_down_when_idle(const std::string& node);
  // The same for an exclusive job's node. It is not drained, so it can still be preempted.
  void close(const std::string& node);

 private:
  void list_jobs();

  struct Named {
    const Node* node = nullptr;
    std::pmr::vector<const Job*> jobs;
  };
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<std::string_view, Named> by_node_{&arena_};
  std::pmr::unordered_map<std::string_view, Order*> by_key_{&arena_};
  std::optional<std::unordered_map<std::string, std::vector<Run*>>>
      recent_runs_;  // made if asked for
};

// Notes how an order has fared, in place of what was noted of it before.
void add_attempt(std::vector<Attempt>& attempts, const Order& order, std::string outcome);

// runs.cpp
void track_runs(Pass& pass);
// Records that the cloud took a machine from under a run, which may have ended by now.
void note_loss(Pass& pass, Run& run, const Machine& machine, Verdict verdict,
               const std::string& what);
// Says who is to blame for a run, which may have ended and been counted as spent by now.
void give_verdict(Pass& pass, Run& run, Verdict verdict, const std::string& evidence);
// short_lists.cpp
// Whether Slurm's list of jobs may be short, which it can be with no error.
bool doubt_job_list(Pass& pass);
// clouds.cpp
void absorb(Pass& pass, const CloudReport& report);
// machines.cpp
void check_in(Pass& pass, const CheckIn& arrival);
void tend_machines(Pass& pass);
void release(Pass& pass, Machine& machine, std::string reason);
void lose(Pass& pass, Machine& machine, Verdict verdict, const std::string& how);
void hurry_requeued(Pass& pass, const std::string& node);
void count_failure(Pass& pass, const Purpose& purpose, const std::string& source,
                   const std::string& how);
void pause_source(Pass& pass, const std::string& source, const std::string& how);
// Tells admins, through an alert and `status`.
void announce_failed_boot(Pass& pass, const std::string& source, const std::string& how);
// "machine NAME HOW", and what the machine has said of it.
std::string describe_failure(const Machine& machine, const std::string& how);
// launches.cpp
// Looks in Slurm for a job that a serving machine could not start.
void watch_launches(Pass& pass, Machine& machine);
// Reports that failure, once the machine has had its time to explain it.
void await_last_words(Pass& pass, Machine& machine);
// The machine itself says that it could not start this job.
void take_failed_launch(Pass& pass, Machine& machine, JobId job);
// stints.cpp
Stint first_stint(const Config& config, const Source& source, std::string machine, Time from);
void book(Pass& pass, Machine& machine, Time at);
void reprice(Pass& pass, Machine& machine, Money price, Time at);
void book_unused(Pass& pass, const Source& source, int unused);
// admission.cpp
void admit_jobs(Pass& pass);
// samples.cpp
void apply_usage(Run& run, const Metered& metered, const MeterRecord& record);
// idle.cpp
void watch_usage(Pass& pass);
// What some of a run's GPUs cost an hour, if they have a rate.
std::optional<Money> hourly_share(const Config& config, const Run& run, int gpus);
// warm.cpp
void plan_warm_sets(Pass& pass);
bool warm_set_can_give(Pass& pass, const Machine& machine, const Need& need);
// Makes room in the pool for a need that its idle warm machines cannot serve.
void give_up_idle_machines(Pass& pass, const Need& need, int count);
bool warm_set_is_full(Pass& pass, const Need& need);
Reservation fence_for(Pass& pass, const Machine& machine, const std::string& node);
// windows.cpp
void plan_windows(Pass& pass);
Earmark earmark_for(const Window& window);
int held_for(const State& state, const Window& window);
// supply.cpp
void supply_needs(Pass& pass);
// Whether its source, earmark and lease let the machine serve that need.
bool fits(const Pass& pass, const Machine& machine, const Need& need);
// joining.cpp
void join_nodes(Pass& pass, const Need& need, const std::vector<Machine*>& machines,
                bool may_start);
// rests.cpp
void rest_source(Pass& pass, const Order& order, CloudError::Kind kind, std::string reason);
void end_rest(Pass& pass, const Order& order);
const Rest* rest_against(Pass& pass, const Source& source, const std::string& zone, Ask ask);
// Whether it has refused an order since it last delivered or took back a machine.
bool refuses(const SourceState& health, const std::optional<std::string>& zone = {});
// False if enough orders are already finding out whether a refusal still holds.
bool take_trial(Pass& pass, const Source& source, const std::string& zone, Ask ask);
// ordering.cpp
class Queues;
void place_orders(Pass& pass, const Queues& queues, const std::vector<const Need*>& unmet);
void withdraw(Pass& pass, Order& order, std::string reason);
// Whether what the order will deliver can serve that need.
bool suits(const Order& order, const Need& need);
// nodes.cpp
// Undoes our drain of each idle node that had got a job, or powered down, by the time Slurm heard.
void lift_late_drains(Pass& pass);
void address_waiting_nodes(Pass& pass);
void tend_nodes(Pass& pass);
bool renewal_due(Pass& pass, const std::string& node);
void sync_reservations(Pass& pass);

}  // namespace capacity::reconciling
