#pragma once

#include <functional>

#include "replay/slurm_model.h"
#include "tests/simulator/broker_model.h"
#include "tests/simulator/cloud_model.h"
#include "tests/simulator/dice.h"
#include "tests/simulator/promises.h"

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

// The broker between models of Slurm and the clouds, on one thread and a virtual clock. The
// promises are checked after every step.
class World {
 public:
  explicit World(Config site = example_config(), unsigned seed = 1);

  Config config;  // as in slurm.conf, whatever the broker runs with
  Time now = from_epoch(1'800'000'000);
  Dice dice;
  SlurmModel slurm{config};
  CloudModel cloud;
  Promises promises{*this};
  BrokerModel broker{*this};
  State& state = broker.state;
  std::vector<Stint> stints;  // as committed
  std::vector<Event> events;
  std::vector<std::pair<Time, std::string>> story;

  bool tells_all = false;  // the story follows every job and node
  bool broker_up = true;
  bool slurmctld_up = true;
  Seconds stride = 1s;  // of the clock while nothing happens

  JobId submit(const Submission& submission) { return slurm.submit(submission, now); }
  const Job& job(JobId id) const { return slurm.cluster.jobs.at(id); }
  bool is(JobId id, Job::State wanted) const { return job(id).state == wanted; }
  Vm& vm_of(JobId id);
  Vm& vm_of(const Machine& machine) { return cloud.vms.at(machine.addresses.front()); }
  bool alerted(const std::string& topic) const;
  void note(std::string text) { story.emplace_back(now, std::move(text)); }

  void run_for(Seconds duration);
  [[nodiscard]] bool run_until(const std::function<bool()>& condition, Seconds limit = 2h);
  [[nodiscard]] bool reaches(JobId id, Job::State wanted, Seconds limit = 2h) {
    return run_until([&] { return is(id, wanted); }, limit);
  }
  // The clouds go on while the controller's host stands still, and then its clock jumps.
  void suspend_controller(Seconds duration);
  void restart_broker() { broker.start(); }
  // No order, machine or reservation of ours is left, and every node is off and usable.
  bool is_clean() const;

 private:
  void tick();
  void run_slurmds();
  void note_slurm();

  std::map<std::string, Time> silent_since_;  // nodes that are up with no slurmd behind them
  std::map<std::string, std::string> noted_;  // what the story last said of each job and node
  int quiet_ticks_ = 0;
};

}  // namespace capacity::model
