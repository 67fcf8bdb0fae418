#pragma once

#include <functional>
#include <set>

#include "replay/slurm_model.h"
#include "tests/simulator/broker_model.h"
#include "tests/simulator/callers.h"
#include "tests/simulator/choice_check.h"
#include "tests/simulator/cloud_model.h"
#include "tests/simulator/deadline_check.h"
#include "tests/simulator/dice.h"
#include "tests/simulator/promises.h"
#include "tests/simulator/slice_check.h"

namespace capacity::model {

constexpr Seconds kLargestClockError = 45s;
constexpr auto kPending = Job::State::kPending;
constexpr auto kWaiting = Job::State::kWaiting;
constexpr auto kRunning = Job::State::kRunning;
constexpr auto kEnded = Job::State::kEnded;

// One pool of 8-GPU machines, with the sources flex (which queues), plain (two zones) and spot.
Config example_config();
Submission exclusive_job(std::vector<std::string> sources = {"flex"}, int nodes = 1);
Submission small_job();

// What truly became of one run of a job, or of one size of it. sacct has a row for each.
struct TrueRun {
  Job job;  // This is as it stood when it left its nodes.
  Time from;
  Time to;
  std::string state;
  std::vector<const Vm*> vms;  // These are the machines that it ran on, if it started.
  bool had_gpu_fault = false;
  // It left a warm node that was up, before its gate had opened. It kept others from those GPUs.
  bool only_held_gpus = false;
};

// The broker between models of Slurm and the clouds, on one thread and a virtual clock. The
// promises are checked after every step.
class World {
 public:
  // By default the ledger is in memory, where its syncs cost nothing.
  explicit World(Config site = example_config(), unsigned seed = 1,
                 const std::string& ledger_parent = "/dev/shm");

  Config config;  // This is as in slurm.conf, whatever the broker runs with.
  Time now = from_epoch(1'800'000'000);
  Dice dice;
  SlurmModel slurm{config};
  CloudModel cloud;
  Promises promises{*this};
  SliceCheck slices{*this};
  DeadlineCheck deadlines{*this};
  ChoiceCheck choices{*this};
  Callers callers{*this};
  BrokerModel broker;

  std::vector<Stint> stints;  // These two are as committed.
  std::vector<Event> events;
  std::vector<TrueRun> history;
  std::vector<std::pair<Time, std::string>> story;
  std::map<JobId, std::string> told;  // What the broker has had written into each job's output.
  std::map<JobId, Time> meddled;      // When its owner or an admin last did something to it.
  std::map<JobId, Money> requoted;    // The last new quote that its owner has accepted.
  bool was_edited = false;            // An admin has changed the config.

  std::set<JobId> idlers;    // These jobs leave their GPUs idle.
  bool tells_all = false;    // The story follows every job and node.
  bool keeps_record = true;  // A benchmark needs no story, history or promises.
  // The broker also looks just before Slurm moves, so that no sweep is the first to see the change.
  bool sweeps_first = false;
  // Scripts die with their machines, the clock stops at every event, and slices and deadlines are
  // judged.
  bool has_long_jobs = false;
  bool has_choices = false;  // Jobs with several pools, and bursts, are judged.
  bool slurmctld_up = true;
  Seconds stride = 1s;  // The clock takes such steps while nothing happens.

  State& state() { return broker.state(); }
  JobId submit(const Submission& submission);
  const Submission& asked(JobId id) const { return asked_.at(id); }
  // Its tag, for the pool that it is allocated in.
  Tag terms_of(const Job& job) const;
  // This outlasts Slurm's record of it.
  const Job& as_submitted(JobId id) const { return submitted_.at(id); }
  const Job& job(JobId id) const { return slurm.cluster.jobs.at(id); }
  bool is(JobId id, Job::State wanted) const { return job(id).state == wanted; }
  Vm& vm_of(JobId id);
  Vm& vm_of(const Machine& machine) { return cloud.vms.at(machine.addresses.front()); }
  // The machine whose slurmd runs as that node, or null.
  Vm* vm_serving(const std::string& node);
  bool alerted(const std::string& topic) const;
  void note(std::string text) { story.emplace_back(now, std::move(text)); }
  void note_commit(const std::vector<Stint>& closed, const std::vector<Event>& logged);

  void run_for(Seconds duration);
  [[nodiscard]] bool run_until(const std::function<bool()>& condition, Seconds limit = 2h);
  [[nodiscard]] bool reaches(JobId id, Job::State wanted, Seconds limit = 2h) {
    return run_until([&] { return is(id, wanted); }, limit);
  }
  // Makes a call, and lets time pass until it is answered.
  template <class Request>
  auto ask(const Request& request, Uid caller = {}) {
    std::optional<Result<typename Request::Reply>> reply;
    broker.call(
        request, [&](auto given) { reply = std::move(given); }, "controller", caller);
    broker.run();
    while (!reply) tick();
    return std::move(*reply);
  }
  // The clouds go on while the controller's host stands still, and then its clock jumps.
  void suspend_controller(Seconds duration);
  // A GPU of a running job falls off the bus.
  void break_gpu(JobId id);
  // The same for one of a machine's GPUs, whether or not a job has it.
  void break_gpu(Vm& vm);
  bool has_gpu_fault(JobId id) const { return running_.at(id).had_gpu_fault; }
  void give_notice(Vm& vm, const Notice& notice);
  // slurmctld starts again from a state that it had earlier.
  void restore_slurm(const SlurmModel& saved);
  // No order, machine or reservation of ours is left, and every node is off and usable.
  bool is_clean();

 private:
  void tick();
  Seconds next_step() const;
  void kill_scripts();
  void run_slurmds();
  void follow(const Job& job, const std::string& state);
  void note_slurm();

  std::map<JobId, Submission> asked_;
  std::map<JobId, Job> submitted_;
  std::map<JobId, TrueRun> running_;
  std::map<std::string, Time> silent_since_;  // These nodes are up with no slurmd behind them.
  std::map<std::string, std::string> noted_;  // What the story last said of each job and node.
  int quiet_ticks_ = 0;
};

}  // namespace capacity::model
